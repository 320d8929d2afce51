//! PostgreSQL and Redis, each under its own load tool, over a Unix socket. One request is in flight
//! on each connection.

use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

/// Runs a tool, and gives what it printed.
fn output(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// The server in `PGHOST`, with its default settings. A sequence logs one value in 32.
pub struct Postgres {
    script: TempDir,
}

impl Postgres {
    pub fn prepare() -> Self {
        let script = TempDir::new().unwrap();
        std::fs::write(script.path().join("nextval.sql"), "SELECT nextval('bench_counter');\n")
            .unwrap();
        Self::query("CREATE SEQUENCE IF NOT EXISTS bench_counter");
        Self { script }
    }

    fn query(sql: &str) -> String {
        output(Command::new("psql").args([
            "--no-psqlrc",
            "--no-align",
            "--tuples-only",
            "--command",
            sql,
        ]))
    }

    /// Values a second, over one second, with a prepared statement.
    pub fn rate(&self, connections: usize) -> f64 {
        let mut pgbench = Command::new("pgbench");
        pgbench.args([
            "--no-vacuum",
            "--protocol=prepared",
            "--time=1",
            &format!("--client={connections}"),
        ]);
        let report = output(pgbench.arg("--file").arg(self.script.path().join("nextval.sql")));
        let tps = report.lines().find_map(|line| line.strip_prefix("tps = ")?.split(' ').next());
        tps.expect(&report).parse().unwrap()
    }

    pub fn version(&self) -> String {
        format!("PostgreSQL {}", Self::query("SHOW server_version").trim())
    }
}

/// A private server that syncs each write before it answers.
pub struct Redis {
    server: Child,
    socket: PathBuf,
    _data: TempDir,
}

impl Redis {
    pub fn start() -> Self {
        // Where `.ci/postgres` keeps its data too, so that both sync to one disk.
        let data = TempDir::new_in("/tmp").unwrap();
        let socket = data.path().join("redis.sock");
        let mut server = Command::new("redis-server");
        server.args([
            "--port",
            "0",
            "--save",
            "",
            "--appendonly",
            "yes",
            "--appendfsync",
            "always",
        ]);
        server.arg("--unixsocket").arg(&socket).arg("--dir").arg(data.path());
        let server = server.stdout(Stdio::null()).spawn().expect("redis-server on the path");
        let (redis, started) = (Self { server, socket, _data: data }, Instant::now());
        while !redis.socket.exists() {
            assert!(started.elapsed() < Duration::from_secs(10), "Redis did not start");
            std::thread::sleep(Duration::from_millis(10));
        }
        redis
    }

    /// Values a second, over 500 on each connection.
    pub fn rate(&self, connections: usize) -> f64 {
        let mut benchmark = Command::new("redis-benchmark");
        benchmark.args(["-c", &connections.to_string(), "-n", &(500 * connections).to_string()]);
        let report = output(benchmark.args(["-t", "incr", "--csv", "-s"]).arg(&self.socket));
        let rate =
            report.lines().find_map(|line| line.strip_prefix("\"INCR\",\"")?.split('"').next());
        rate.expect(&report).parse().unwrap()
    }

    pub fn version(&self) -> String {
        let info =
            output(Command::new("redis-cli").arg("-s").arg(&self.socket).args(["info", "server"]));
        format!("Redis {}", info.lines().find_map(|it| it.strip_prefix("redis_version:")).unwrap())
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}
