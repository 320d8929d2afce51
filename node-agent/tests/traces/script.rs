//! Records a trace as a script plays it. A step names the result that it is there to show, such as
//! `installed` or `lease_expired`, so that a scenario cannot quietly stop doing what its name says.

use flakelease_common::safeguard::Enforced;
use serde_json::{Value, json};

use crate::cluster::{Answer, Cluster};
use crate::player::Player;
use crate::text;

/// For a step whose result the script leaves to the agent.
pub(crate) const ANY: &str = "";
/// The wall clock at the start of each trace.
pub(crate) const START_MS: u64 = 1_800_000_000_000;
const START_MONO: u64 = 5_000_000_123;
const MS: u64 = 1_000_000;

pub(crate) type Scenario = fn(&mut Book);

/// The traces of one file.
#[derive(Default)]
pub(crate) struct Book {
    pub(crate) traces: Vec<Vec<Value>>,
    pub(crate) surprises: Vec<String>,
}

impl Book {
    pub(crate) fn of(scenarios: &[Scenario]) -> Self {
        let mut book = Self::default();
        scenarios.iter().for_each(|scenario| scenario(&mut book));
        book
    }

    pub(crate) fn trace(&mut self, name: &str) -> Trace<'_> {
        self.trace_with(name, json!({}))
    }

    /// `settings` are more fields for the `start` line.
    pub(crate) fn trace_with(&mut self, name: &str, settings: Value) -> Trace<'_> {
        let mut dice = Dice(name.bytes().fold(0, |seed, byte| Dice(seed ^ u64::from(byte)).next()));
        let mut start = json!({
            "op": "start", "name": name, "pool": "default", "seed": (dice.next() >> 1).to_string(),
            "wall": START_MS, "mono": START_MONO,
        });
        text::merge(&mut start, &settings);
        self.traces.push(vec![start.clone()]);
        Trace {
            book: self,
            player: Player::start(&start, Enforced),
            cluster: Cluster::new(&start),
            dice,
            mono: START_MONO,
            wall_ns: START_MS * MS,
            written: (START_MS, START_MONO),
            requests: Vec::new(),
            counter_requests: Vec::new(),
        }
    }
}

/// SplitMix64. A crate's generator could change with its version, and every trace with it.
pub(crate) struct Dice(u64);

impl Dice {
    pub(crate) fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let x = (self.0 ^ self.0 >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let x = (x ^ x >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
        x ^ x >> 31
    }

    pub(crate) fn below(&mut self, limit: u64) -> u64 {
        self.next() % limit
    }

    pub(crate) fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.below(items.len() as u64) as usize].clone()
    }
}

pub(crate) struct Trace<'a> {
    book: &'a mut Book,
    player: Player<Enforced>,
    pub(crate) cluster: Cluster,
    pub(crate) dice: Dice,
    mono: u64,
    wall_ns: u64,
    /// The clocks as the lines so far have set them.
    written: (u64, u64),
    requests: Vec<Value>,
    counter_requests: Vec<Value>,
}

/// Lines, and time.
impl Trace<'_> {
    /// Applies and records a line, and gives its `out`.
    pub(crate) fn event(&mut self, mut line: Value, expected: &str) -> Value {
        let clocks = (self.wall(), self.mono);
        let (wall, mono) = std::mem::replace(&mut self.written, clocks);
        let changed = |old, new| (old != new).then_some(new);
        let patch = json!({ "wall": changed(wall, clocks.0), "mono": changed(mono, clocks.1) });
        text::merge(&mut line, &patch);
        let out = self.player.apply(&line).unwrap_or_default();
        text::merge(&mut line, &json!({ "out": out }));
        let lines = self.book.traces.last_mut().unwrap();
        lines.push(line);
        if expected != ANY && expected != gist(&out) {
            let (name, at) = (&lines[0]["name"], lines.len());
            self.book.surprises.push(format!("{name}, line {at}: {}, not {expected}", gist(&out)));
        }
        out
    }

    /// An event with no input.
    pub(crate) fn op(&mut self, op: &str, expected: &str) -> Value {
        self.event(json!({ "op": op }), expected)
    }

    pub(crate) fn note(&mut self, text: &str) {
        self.event(json!({ "op": "note", "text": text }), ANY);
    }

    pub(crate) fn wall(&self) -> u64 {
        self.wall_ns / MS
    }

    pub(crate) fn pass(&mut self, ms: u64) {
        self.pass_ns(ms * MS);
    }

    pub(crate) fn pass_ns(&mut self, ns: u64) {
        (self.mono, self.wall_ns) = (self.mono + ns, self.wall_ns + ns);
    }

    /// Lets time pass until the wall clock reads `ms`.
    pub(crate) fn pass_until(&mut self, ms: u64) {
        self.pass_ns(ms * MS - self.wall_ns);
    }

    /// Steps the wall clock.
    pub(crate) fn step(&mut self, ms: i64) {
        self.set_wall(self.wall().strict_add_signed(ms));
    }

    pub(crate) fn set_wall(&mut self, ms: u64) {
        self.wall_ns = ms * MS;
    }

    /// How long until the agent wants a poll, in nanoseconds; `None` once it has stopped.
    pub(crate) fn until_wake(&self) -> Option<u64> {
        self.player.wake().map(|wake| wake.saturating_sub(self.mono))
    }

    pub(crate) fn sleep(&mut self) {
        self.pass_ns(self.until_wake().unwrap_or(0));
    }
}

/// The lease.
impl Trace<'_> {
    /// Gives the number of the request, if one was made.
    pub(crate) fn poll(&mut self, expected: &str) -> Option<usize> {
        let token = format!("{:016x}{:016x}", self.dice.next(), self.dice.next());
        self.poll_with(json!({ "op": "poll", "token": token }), expected)
    }

    pub(crate) fn poll_without_randomness(&mut self, expected: &str) -> Option<usize> {
        self.poll_with(json!({ "op": "poll" }), expected)
    }

    fn poll_with(&mut self, line: Value, expected: &str) -> Option<usize> {
        let request = self.event(line, expected)["request"].take();
        let number = request["n"].as_u64()?;
        self.requests.push(request);
        Some(number as usize)
    }

    /// Waits for the next request.
    pub(crate) fn ask(&mut self, expected: &str) -> usize {
        self.sleep();
        self.poll(expected).unwrap_or_else(|| panic!("{:#?}", self.book.surprises))
    }

    /// The cluster does what request `n` asks. The answer is not delivered yet.
    pub(crate) fn serve(&mut self, n: usize) -> Answer {
        self.cluster.serve(&self.requests[n - 1])
    }

    pub(crate) fn reply(&mut self, n: usize, answer: &Answer, expected: &str) {
        self.event(reply_line("reply", n, answer), expected);
    }

    pub(crate) fn grant(&mut self, n: usize, expected: &str) {
        let answer = self.serve(n);
        self.reply(n, &answer, expected);
    }

    pub(crate) fn refuse(&mut self, n: usize, code: &str, expected: &str) {
        self.reply(n, &Answer::refusal(code), expected);
    }

    /// Waits for the next request, and grants it 2 ms later.
    pub(crate) fn exchange(&mut self, request: &str, effect: &str) {
        let n = self.ask(request);
        self.pass(2);
        self.grant(n, effect);
    }

    pub(crate) fn connect(&mut self) {
        self.exchange("acquire", "installed");
    }

    pub(crate) fn renew(&mut self) {
        self.exchange("renew", "extended");
    }

    /// Waits for the next request, and refuses it.
    pub(crate) fn refuse_next(&mut self, request: &str, code: &str, effect: &str) {
        let n = self.ask(request);
        self.refuse(n, code, effect);
    }

    pub(crate) fn mint(&mut self, expected: &str) {
        self.op("mint", expected);
    }

    pub(crate) fn fill(&mut self, count: u64, expected: &str) {
        self.event(json!({ "op": "fill", "count": count }), expected);
    }
}

/// Counters.
impl Trace<'_> {
    pub(crate) fn take(&mut self, name: &str, most: u64, expected: &str) {
        self.event(json!({ "op": "counter_take", "name": name, "most": most }), expected);
    }

    pub(crate) fn wait_for(&mut self, name: &str, values: u64) {
        self.event(json!({ "op": "counter_wait", "name": name, "values": values }), ANY);
    }

    /// Gives the numbers of the requests that were made.
    pub(crate) fn counter_poll(&mut self, expected: &str) -> Vec<usize> {
        let before = self.counter_requests.len();
        let out = self.op("counter_poll", expected);
        self.counter_requests.extend_from_slice(out["requests"].as_array().unwrap());
        (before + 1..=self.counter_requests.len()).collect()
    }

    /// Polls for the one request that is due.
    pub(crate) fn counter_ask(&mut self, expected: &str) -> usize {
        let first = self.counter_poll(expected).first().copied();
        first.unwrap_or_else(|| panic!("{:#?}", self.book.surprises))
    }

    pub(crate) fn counter_serve(&mut self, n: usize) -> Answer {
        self.cluster.serve(&self.counter_requests[n - 1])
    }

    pub(crate) fn counter_reply(&mut self, n: usize, answer: &Answer, expected: &str) {
        self.event(reply_line("counter_reply", n, answer), expected);
    }

    pub(crate) fn counter_grant(&mut self, n: usize, expected: &str) {
        let answer = self.counter_serve(n);
        self.counter_reply(n, &answer, expected);
    }

    /// Polls, and grants whatever is asked.
    pub(crate) fn supply(&mut self, expected: &str) {
        for n in self.counter_poll(expected) {
            self.counter_grant(n, ANY);
        }
    }
}

fn reply_line(op: &str, n: usize, Answer { status, stamp, body }: &Answer) -> Value {
    let mut line = json!({ "op": op, "to": n, "status": status });
    text::merge(&mut line, &json!({ "stamp": stamp, "body": body }));
    line
}

/// A result in one word.
fn gist(out: &Value) -> &str {
    let request = out.get("request").or_else(|| out.get("requests")?.get(0));
    match request.and_then(|request| request["path"].as_str()?.rsplit('/').next()) {
        Some("leases") => "acquire",
        Some(route) => route,
        None if out["id"].is_string() || out["hash"].is_string() => "id",
        None if out["first"].is_string() => "values",
        None if out["kept"] == true => "kept",
        None if out.get("wake").is_some_and(Value::is_null) => "stopped",
        None => out["error"].as_str().or(out["effect"].as_str()).unwrap_or("nothing"),
    }
}
