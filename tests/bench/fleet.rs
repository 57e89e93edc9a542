//! One real daemon among a thousand simulated machines, on a real `nats-server`.
//!
//! A simulated machine has its own connection, and sends what a worker does: heartbeats, a roster,
//! and for each job the same entries and reads. It runs no agent, and pulls no mail.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use async_nats::jetstream::consumer::{PullConsumer, pull};
use async_nats::jetstream::{self, Context};
use canopy_tests::harness::{Nats, World, await_true, items};
use futures_util::StreamExt;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::report::{median, quantile, row};

const MACHINES: usize = 1000;
const SESSIONS: usize = 3;
const HEARTBEAT: Duration = Duration::from_secs(10);
const JOBS: usize = 3000;
/// Two of these are in flight at a time.
const BATCH: usize = 50;
const CHANGES: usize = 100;

#[derive(Clone)]
struct Machine {
    name: String,
    keys: [Uuid; SESSIONS],
    bus: Context,
}

pub fn fleet(scale: usize) {
    rlimit::increase_nofile_limit(65_536).unwrap();
    let (nats, count) = (Nats::start(), MACHINES * scale);
    let url = format!("nats://127.0.0.1:{}", nats.port);
    let laptop = World::machine("laptop", &url, "").joined();
    let crowd = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let (runtime, (_stay, leave)) = (crowd.handle().clone(), tokio::sync::oneshot::channel::<()>());
    std::thread::spawn(move || crowd.block_on(leave));
    let machines: Vec<_> =
        (0..count).map(|number| runtime.block_on(Machine::join(&url, number, count))).collect();
    let machines_listed = || {
        let listed = laptop.call("list_machines", json!({}));
        items(&listed["machines"]).iter().filter(|it| it["via"] == "relay").count()
    };
    await_true("every machine", || machines_listed() == count);
    row("machines, and their open sessions", format!("{count}, {}", count * SESSIONS));

    let began = Instant::now();
    laptop.crash_daemon();
    laptop.await_relay();
    row("a new daemon knows them all after", format!("{:.2?}", began.elapsed()));
    row("its peak memory", format!("{} MiB", laptop.daemon().peak_mib()));

    let mut client = laptop.connect();
    let delay = |machine: &Machine| {
        let (title, began) = (Uuid::new_v4().to_string(), Instant::now());
        runtime.block_on(machine.publish_roster(&title));
        let query = json!({"machines": true, "query": title});
        while items(&client.call("list_sessions", query.clone())["sessions"]).is_empty() {}
        began.elapsed().as_secs_f64() * 1e3
    };
    let delays: Vec<_> = machines.iter().step_by(count / CHANGES).map(delay).collect();
    let (usual, worst) = (median(delays.clone()), quantile(delays, 0.99));
    row("roster delay, until a listing has it", format!("median {usual:.1} ms, p99 {worst:.1} ms"));

    let done = Arc::new(AtomicUsize::new(0));
    let queue = runtime.block_on(machines[0].open_queue());
    for machine in &machines {
        runtime.spawn(machine.clone().work(queue.cached_info().name.clone(), done.clone()));
    }
    let (jobs, began) = (JOBS * scale, Instant::now());
    for batch in (0..jobs).collect::<Vec<_>>().chunks(BATCH) {
        await_true("room for more jobs", || done.load(SeqCst) + BATCH >= batch[0]);
        let job = |number| json!({"newId": format!("j{number}"), "cwd": "/work", "prompt": "x".repeat(200)});
        let calls: Vec<_> =
            batch.iter().map(|number| client.begin("submit_job", job(number))).collect();
        calls.iter().for_each(|call| drop(client.outcome(call).unwrap()));
    }
    await_true("every job", || done.load(SeqCst) >= jobs);
    row(
        "jobs a second, submitted to ended",
        format!("{:.0}", jobs as f64 / began.elapsed().as_secs_f64()),
    );
    let listing = client.call("list_jobs", json!({"limit": jobs}));
    let mut states = HashMap::<_, usize>::new();
    items(&listing["jobs"]).iter().for_each(|job| {
        *states.entry(format!("{} after {}", job["state"], job["attempts"])).or_default() += 1
    });
    assert_eq!(states, [(r#""done" after 1"#.to_owned(), jobs.min(10_000))].into());
}

impl Machine {
    async fn join(url: &str, number: usize, of: usize) -> Self {
        let login = async_nats::ConnectOptions::with_token(Nats::TOKEN.into());
        let bus = jetstream::new(login.connect(url).await.unwrap());
        let this =
            Self { name: format!("m{number}"), keys: [(); SESSIONS].map(|()| Uuid::new_v4()), bus };
        let roster = this.publish_roster("a session").await;
        let heartbeat = json!({
            "machineId": this.name, "connection": Uuid::new_v4(), "everyMs": HEARTBEAT.as_millis(),
            "roster": roster, "runs": [], "dropped": [], "takesJobs": true,
        });
        let (beating, subject) = (this.clone(), format!("canopy.heartbeat.{}", this.name));
        this.store(subject.clone(), &heartbeat).await;
        tokio::spawn(async move {
            tokio::time::sleep(HEARTBEAT.mul_f64(number as f64 / of as f64)).await;
            loop {
                beating.store(subject.clone(), &heartbeat).await;
                tokio::time::sleep(HEARTBEAT).await;
            }
        });
        this
    }

    async fn store(&self, subject: String, message: &Value) -> u64 {
        self.bus.publish(subject, message.to_string().into()).await.unwrap().await.unwrap().sequence
    }

    /// Returns its hash.
    async fn publish_roster(&self, title: &str) -> u64 {
        let row = |key| json!({"key": key, "sessionId": key, "resumeId": key, "title": title, "cwd": "/work", "state": "working", "firstPrompt": "x".repeat(200)});
        let roster =
            json!({"sessions": self.keys.map(row), "requests": [], "replies": {}, "leftOut": 0});
        self.store(format!("canopy.roster.{}", self.name), &roster).await;
        xxhash_rust::xxh3::xxh3_64(roster.to_string().as_bytes())
    }

    async fn open_queue(&self) -> PullConsumer {
        let config = pull::Config {
            durable_name: Some("takers".into()),
            filter_subject: "canopy.job.*.*.submit".into(),
            ack_wait: Duration::from_secs(5),
            max_ack_pending: -1,
            max_waiting: 100_000,
            ..pull::Config::default()
        };
        self.bus.create_consumer_on_stream(config, "CANOPY_JOBS").await.unwrap()
    }

    async fn work(self, consumer: String, done: Arc<AtomicUsize>) {
        let queue: PullConsumer =
            self.bus.get_consumer_from_stream(consumer, "CANOPY_JOBS").await.unwrap();
        loop {
            let mut batch =
                queue.batch().max_messages(1).expires(HEARTBEAT).messages().await.unwrap();
            let Some(Ok(delivery)) = batch.next().await else { continue };
            let id = delivery.subject.split('.').nth(2).unwrap();
            if self.run(id, delivery.info().unwrap().stream_sequence).await {
                delivery.ack().await.unwrap();
                done.fetch_add(1, SeqCst);
            }
        }
    }

    /// Whether its claim was the first.
    async fn run(&self, id: &str, submitted: u64) -> bool {
        let log = self.bus.get_stream_no_info("CANOPY_JOBS").await.unwrap();
        let next = async |after: u64| {
            let get = log.raw_message_builder().sequence(after + 1);
            get.next_by_subject(format!("canopy.job.{id}.>"))
                .send()
                .await
                .ok()
                .map(|it| it.sequence)
        };
        let (run, mut read) =
            (Uuid::new_v4(), log.get_raw_message(submitted).await.unwrap().sequence);
        if next(read).await.is_some() {
            return false;
        }
        for entry in [
            json!({"entry": "claimed", "run": run, "lease": 120_000}),
            json!({"entry": "started", "run": run}),
            json!({"entry": "ended", "run": run, "state": "done", "parts": 1}),
        ] {
            if entry["entry"] == "ended" {
                self.store(
                    format!("canopy.result.{}.{run}.0", self.name),
                    &"x".repeat(1000).into(),
                )
                .await;
            }
            let seq = self.store(format!("canopy.job.{id}.{}.work", self.name), &entry).await;
            read = next(read).await.unwrap();
            if entry["entry"] == "claimed" && read != seq {
                return false;
            }
        }
        true
    }
}
