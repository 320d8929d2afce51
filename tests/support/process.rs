//! One run of a program, with its output kept.

use std::io::{Read, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use serde_json::Value;

use super::wait_for;

/// The binary that this tree builds.
pub fn this_build() -> &'static Path {
    Path::new(env!("CARGO_BIN_EXE_flakelease"))
}

/// The binary with `words` as its arguments, and none of the caller's `FLAKELEASE_` settings.
pub fn flakelease(words: &str) -> Command {
    flakelease_at(this_build(), words)
}

/// The same for another build of it.
pub fn flakelease_at(program: &Path, words: &str) -> Command {
    let mut command = Command::new(program);
    command.args(words.split_whitespace());
    for (name, _) in std::env::vars_os() {
        if name.to_string_lossy().starts_with("FLAKELEASE_") {
            command.env_remove(name);
        }
    }
    command
}

/// Ways to run a command.
pub trait Run {
    /// Starts it in the background.
    fn start(&mut self) -> Process;

    /// Runs it to its end, with `input` as its stdin.
    fn feed(&mut self, input: impl AsRef<[u8]>) -> Outcome;

    /// Runs it to its end.
    #[track_caller]
    fn run(&mut self) -> Outcome {
        self.feed("")
    }
}

impl Run for Command {
    fn start(&mut self) -> Process {
        Process::spawn(self.stdin(Stdio::null()).stdout(Stdio::piped()))
    }

    #[track_caller]
    fn feed(&mut self, input: impl AsRef<[u8]>) -> Outcome {
        let mut process = Process::spawn(self.stdin(Stdio::piped()).stdout(Stdio::piped()));
        // The program may refuse its input before the end.
        let _ = process.child.stdin.take().unwrap().write_all(input.as_ref());
        process.wait()
    }
}

/// How a program ended.
#[derive(Debug)]
pub struct Outcome {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// Demands success, and returns stdout.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        self.stdout
    }

    /// Demands success, and reads stdout as JSON.
    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.ok()).expect("JSON on stdout")
    }

    /// Demands exit code `code`, no result, and `cause` on stderr. Returns stderr.
    #[track_caller]
    pub fn fails(self, code: i32, cause: &str) -> String {
        let as_expected = self.code == Some(code) && self.stdout.is_empty();
        assert!(as_expected && self.stderr.contains(cause), "expected {code}, {cause:?}: {self:?}");
        self.stderr
    }
}

/// A running program. Dropping it kills it, fails the test if it has panicked, and shows its stderr
/// if the test is failing.
pub struct Process {
    label: String,
    child: Child,
    stdout: Capture,
    stderr: Capture,
}

impl Process {
    /// Starts `command` with the stdin and stdout that it was given.
    pub fn spawn(command: &mut Command) -> Self {
        let words: Vec<_> = command.get_args().map(|word| word.to_string_lossy()).collect();
        let label = words.join(" ");
        let mut child = command.stderr(Stdio::piped()).spawn().expect("the program starts");
        let (stdout, stderr) = (Capture::of(child.stdout.take()), Capture::of(child.stderr.take()));
        Self { label, child, stdout, stderr }
    }

    pub fn pid(&self) -> i32 {
        self.child.id() as i32
    }

    /// What it has printed so far.
    pub fn stdout(&self) -> String {
        self.stdout.text()
    }

    /// What it has logged so far.
    pub fn stderr(&self) -> String {
        self.stderr.text()
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Waits for a line of stderr that holds `text`, and returns that line.
    #[track_caller]
    pub fn wait_for_log(&mut self, text: &str) -> String {
        let line = wait_for(&format!("{text:?} from `{}`", self.label), || {
            let ended = self.stderr.is_complete();
            let line = self.stderr().lines().find(|line| line.contains(text)).map(String::from);
            (ended || line.is_some()).then_some(line)
        });
        line.unwrap_or_else(|| panic!("`{}` ended without saying {text:?}", self.label))
    }

    /// Sends a signal such as `libc::SIGSTOP`, unless it has ended.
    #[allow(unsafe_code)]
    pub fn signal(&mut self, signal: i32) {
        if self.is_running() {
            // SAFETY: no memory is passed. The child is not reaped, so the pid is still its own.
            assert_eq!(unsafe { libc::kill(self.pid(), signal) }, 0);
        }
    }

    /// Waits for it to end.
    #[track_caller]
    pub fn wait(&mut self) -> Outcome {
        let status = wait_for(&format!("the end of `{}`", self.label), || {
            let drained = self.stdout.is_complete() && self.stderr.is_complete();
            self.child.try_wait().unwrap().filter(|_| drained)
        });
        Outcome { code: status.code(), stdout: self.stdout(), stderr: self.stderr() }
    }

    /// Sends SIGTERM, and waits for it to end.
    #[track_caller]
    pub fn terminate(&mut self) -> Outcome {
        self.signal(libc::SIGTERM);
        self.wait()
    }

    /// Sends SIGKILL, and waits for it to end.
    #[track_caller]
    pub fn kill(&mut self) -> Outcome {
        self.signal(libc::SIGKILL);
        self.wait()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("--- stderr of `{}`\n{}", self.label, self.stderr());
        } else {
            // A server outlives the panic of one of its tasks.
            assert!(!self.stderr().contains("panicked at"), "`{}`: {}", self.label, self.stderr());
        }
    }
}

/// Drains a pipe, so that its writer never blocks.
struct Capture {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: Option<JoinHandle<()>>,
}

impl Capture {
    fn of(pipe: Option<impl Read + Send + 'static>) -> Self {
        let bytes = Arc::new(Mutex::new(Vec::new()));
        let kept = Arc::clone(&bytes);
        let reader = pipe.map(|mut pipe| {
            std::thread::spawn(move || {
                let mut chunk = vec![0; 1 << 16];
                while let Ok(length @ 1..) = pipe.read(&mut chunk) {
                    kept.lock().unwrap().extend(&chunk[..length]);
                }
            })
        });
        Self { bytes, reader }
    }

    fn is_complete(&self) -> bool {
        self.reader.as_ref().is_none_or(JoinHandle::is_finished)
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock().unwrap()).into_owned()
    }
}
