use proptest::prelude::*;

use super::*;

const LEASE: Millis = 100;
const A: Uuid = Uuid::from_u128(1);
const B: Uuid = Uuid::from_u128(2);

fn name(name: &str) -> Name {
    name.parse().unwrap()
}

fn after(job: Option<Job>, at: Millis, by: &str, entry: Entry) -> Job {
    Job::fold(job, StoredEntry { id: "j".parse().unwrap(), seq: at + 1, at, by: name(by), entry })
        .unwrap()
}

fn job(retry: bool, log: impl IntoIterator<Item = (Millis, &'static str, Entry)>) -> Job {
    let order = Order { retry, start_within: 1000, ..Order::default() };
    let submitted = after(None, 0, "laptop", Entry::Submitted(order.into()));
    log.into_iter().fold(submitted, |job, (at, by, entry)| after(Some(job), at, by, entry))
}

fn claim(run: Uuid) -> Entry {
    Entry::Claimed { run, lease: LEASE }
}

fn done(run: Uuid) -> Entry {
    Entry::Ended { run, state: JobState::Done, reason: None, parts: 1 }
}

#[test]
fn the_first_claim_holds_and_only_its_machine_can_end_it() {
    let job =
        job(false, [(1, "a", claim(A)), (2, "b", claim(B)), (3, "b", done(A)), (4, "b", done(B))]);
    assert!(job.is_held_by(A, &name("a")) && !job.is_held_by(B, &name("b")));
    assert_eq!(after(Some(job), 5, "a", done(A)).state, JobState::Done);
}

#[test]
fn a_silent_machine_loses_its_job_and_cannot_take_it_back() {
    for (started, retry, state) in [
        (false, false, JobState::Queued),
        (true, false, JobState::Lost),
        (true, true, JobState::Queued),
    ] {
        let start = started.then_some((2, "a", Entry::Started { run: A }));
        let held = job(retry, [(1, "a", claim(A))].into_iter().chain(start));
        assert_eq!(after(Some(held.clone()), LEASE, "b", Entry::Lost { run: A }), held);
        let lost = after(Some(held), LEASE + 1, "b", Entry::Lost { run: A });
        assert_eq!(lost.state, state);
        for late in [claim(A), Entry::Started { run: A }, done(A)] {
            assert_eq!(after(Some(lost.clone()), 500, "a", late), lost);
        }
    }
}

#[test]
fn a_heartbeat_renews_only_the_runs_that_it_names() {
    let run = job(false, [(10, "a", claim(A))]).run.unwrap();
    let heartbeat = |key| Heartbeat { runs: vec![key], ..Heartbeat::default() };
    let ends =
        [run.lease_ends(Some((&heartbeat(A), 50))), run.lease_ends(Some((&heartbeat(B), 50)))];
    assert_eq!(ends, [50 + LEASE, 10 + LEASE]);
}

#[test]
fn a_job_that_cannot_start_waits_for_another_machine_until_it_expires() {
    let release = Entry::Released { run: A, reason: "no agent".into() };
    let job = job(false, [(1, "a", claim(A)), (2, "a", release), (999, "b", Entry::Expired)]);
    assert!(job.is_backing_off(&name("a"), 3) && !job.is_backing_off(&name("b"), 3));
    assert!(job.is_overdue(1000) && !job.is_overdue(999));
    let row = after(Some(job), 1000, "b", Entry::Expired).row();
    assert_eq!(row.state, JobState::TimedOut);
    assert!(row.reason.unwrap().ends_with("a could not start it: no agent"));
}

#[test]
fn the_permission_to_work_does_not_allow_cancelling() {
    let read = |permission: &str| {
        StoredEntry::read(
            &format!("canopy.job.j.ci.{permission}"),
            br#"{"entry":"cancelled"}"#,
            1,
            1,
        )
    };
    assert!(read("cancel").is_some() && read("work").is_none());
}

proptest! {
    #[test]
    fn a_job_starts_no_more_often_than_it_may(
        retry: bool,
        steps in proptest::collection::vec((0..6u8, 0..8u128), 0..200),
    ) {
        let (mut job, mut started) = (job(retry, []), BTreeSet::new());
        for (at, (step, run)) in (1..).map(|at| at * 40).zip(steps) {
            let (by, run) = (["a", "b"][run as usize % 2], Uuid::from_u128(run));
            let entry = match step {
                0 | 1 => claim(run),
                2 => Entry::Started { run },
                3 => Entry::Lost { run },
                4 => Entry::Released { run, reason: String::new() },
                _ => Entry::Ended { run, state: JobState::Lost, reason: None, parts: 0 },
            };
            job = after(Some(job), at, by, entry);
            started.extend((step == 2 && job.is_held_by(run, &name(by))).then_some(run));
        }
        let most = if retry { ATTEMPTS } else { 1 };
        prop_assert!(started.len() as u32 <= most);
    }
}
