//! Known values and seeded properties of everything that needs no cluster.

#[cfg(feature = "audit")]
mod audit;
mod bounds;
mod inspect;
mod layouts;
mod parsers;
mod strategies;
mod vectors;
