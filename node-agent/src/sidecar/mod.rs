//! Serves IDs over HTTP, for programs in other languages.
