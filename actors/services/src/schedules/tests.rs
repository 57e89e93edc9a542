use std::cell::{Cell, RefCell};
use std::collections::HashSet;

use canopy_common::testing::{config, on_paused_clock};
use canopy_wire::ErrorCode;
use jiff::ZonedDateTime;
use tokio::time::{Instant, sleep};

use super::*;

const MINUTE: Millis = 60_000;
const HOUR: Millis = 60 * MINUTE;
const DAY: Millis = 24 * HOUR;

fn berlin() -> TimeZone {
    thread_local!(static ZONE: TimeZone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap());
    ZONE.with(Clone::clone)
}

/// A machine whose clock can be moved, and the sessions that were opened on it.
struct Machine {
    config: Config,
    booted: Instant,
    offset: Cell<Millis>,
    opened: RefCell<Vec<(Uuid, String, Millis)>>,
    run_takes: Cell<Millis>,
    refuses: Cell<bool>,
}

impl Runs for Machine {
    fn open(&self, request: OpenSession) -> LocalBoxFuture<'_, Result<(), Refusal>> {
        Box::pin(async move {
            let key = request.new_key.unwrap();
            if self.opened.borrow().iter().all(|it| it.0 != key) {
                self.opened.borrow_mut().push((key, request.schedule.unwrap(), self.now()));
            }
            // Opening takes a while, so that some kills come between the session's creation and the record of it.
            sleep(Duration::from_secs(45)).await;
            if self.refuses.get() {
                Err(ErrorCode::FolderMissing.because("no folder"))
            } else {
                Ok(())
            }
        })
    }

    fn ended(&self, key: Uuid) -> LocalBoxFuture<'_, Result<(), String>> {
        let began = self.opened.borrow().iter().rfind(|it| it.0 == key).unwrap().2;
        let left = (began + self.run_takes.get()).saturating_sub(self.now());
        Box::pin(async move {
            sleep(Duration::from_millis(left)).await;
            Ok(())
        })
    }
}

impl Machine {
    fn now(&self) -> Millis {
        self.offset.get() + self.booted.elapsed().as_millis() as Millis
    }

    fn local(time: Millis) -> ZonedDateTime {
        Timestamp::from_millisecond(time as i64).unwrap().to_zoned_datetime(berlin())
    }

    fn runs_of(&self, name: &str) -> Vec<String> {
        let opened = self.opened.borrow();
        let times = opened.iter().filter(|it| it.1 == name).map(|it| Self::local(it.2));
        times.map(|time| time.strftime("%m-%d %H:%M").to_string()).collect()
    }

    /// Runs a daemon for as long as `work` lasts, and then kills it.
    async fn daemon(self: &Rc<Self>, work: impl AsyncFnOnce(&Schedules)) {
        let machine = self.clone();
        let clock = Rc::new(Clock::with_wall(move || machine.now()));
        let schedules = Schedules::new(self.config.clone(), clock, Rc::default());
        let schedules = Rc::new(Schedules { time_zone: berlin, ..schedules });
        let [branch, reconciler] = schedules.specs(self.clone());
        let root = Supervisor::new(Strategy::OneForOne).child(branch).child(reconciler);
        root.run("test", work(&schedules)).await.unwrap();
    }
}

async fn pass(time: Millis) {
    sleep(Duration::from_millis(time)).await;
}

/// Runs `test` on a machine in Berlin at midnight on 1 January 2027.
fn with_schedules(crons: &[(&str, &str)], test: impl AsyncFnOnce(Rc<Machine>)) {
    let table = |(name, cron): &(&str, &str)| {
        format!("[schedules.{name}]\ncron = '{cron}'\ncwd = '/'\nprompt = 'go'\n")
    };
    let (_folder, config) = config(&String::from_iter(crons.iter().map(table)));
    on_paused_clock(async {
        let start = jiff::civil::date(2027, 1, 1).to_zoned_datetime(berlin()).unwrap().timestamp();
        let machine = Machine {
            config,
            booted: Instant::now(),
            offset: Cell::new(start.as_millisecond() as Millis),
            opened: RefCell::default(),
            run_takes: Cell::new(10 * MINUTE),
            refuses: Cell::new(false),
        };
        test(machine.into()).await;
    });
}

#[test]
fn a_year_with_kills_sleeps_clock_steps_and_daylight_saving_runs_each_due_time_once() {
    // 02:30 does not exist on 28 March, and comes twice on 31 October.
    with_schedules(&[("nightly", "30 2 * * *"), ("weekly", "0 9 * * MON")], async |machine| {
        let end = machine.now() + 365 * DAY;
        let mut seed = 7_u64;
        let mut roll = |sides: u64| {
            seed = seed
                .wrapping_mul(6_364_136_223_846_793_005)
                .wrapping_add(1_442_695_040_888_963_407);
            (seed >> 33) % sides
        };
        while machine.now() < end - 2 * DAY {
            let day = async |schedules: &Schedules| {
                pass(MINUTE).await;
                let due = schedules.rows().await.unwrap()[0].next_at.unwrap() as Millis * 1000;
                let until_due = due.saturating_sub(machine.now());
                match roll(4) {
                    // The daemon is killed while it opens the session, or while the run goes on.
                    0 => pass(until_due + roll(2 * MINUTE)).await,
                    // The machine sleeps through the due time.
                    1 => {
                        machine.offset.update(|it| it + until_due + roll(9 * HOUR));
                        pass(HOUR).await;
                    }
                    // The clock is set back to before a run that has just been made.
                    2 => {
                        pass(until_due + 20 * MINUTE).await;
                        machine.offset.update(|it| it - HOUR);
                        pass(2 * HOUR).await;
                    }
                    // The daemon is killed, and stays down until after the due time.
                    _ => machine.offset.update(|it| it + until_due + roll(5 * HOUR)),
                }
            };
            machine.daemon(day).await;
        }
        machine.daemon(async |_| pass(end - machine.now()).await).await;

        for (name, count) in [("nightly", 365), ("weekly", 52)] {
            let runs = machine.runs_of(name);
            let days: HashSet<_> = runs.iter().map(|time| &time[..5]).collect();
            assert_eq!((runs.len(), days.len()), (count, count), "{runs:?}");
        }
    });
}

#[test]
fn a_run_is_on_time_across_both_changes_of_the_clocks() {
    for (days, expected) in [
        (85, ["03-27 02:30", "03-28 03:00", "03-29 02:30"]),
        (302, ["10-30 02:30", "10-31 02:30", "11-01 02:30"]),
    ] {
        with_schedules(&[("nightly", "30 2 * * *")], async |machine| {
            machine.offset.update(|it| it + days * DAY);
            machine.daemon(async |_| pass(3 * DAY - 2 * HOUR).await).await;
            assert_eq!(machine.runs_of("nightly"), expected);
        });
    }
}

#[test]
fn a_long_downtime_has_one_catch_up_and_runs_never_overlap() {
    with_schedules(&[("hourly", "0 * * * *")], async |machine| {
        machine.daemon(async |_| pass(90 * MINUTE).await).await;
        machine.offset.update(|it| it + 7 * DAY);
        machine.run_takes.set(195 * MINUTE);
        machine.daemon(async |_| pass(4 * HOUR).await).await;
        assert_eq!(machine.runs_of("hourly"), ["01-01 01:00", "01-08 01:30", "01-08 04:45"]);
    });
}

#[test]
fn a_clock_that_was_years_ahead_does_not_stop_a_schedule() {
    with_schedules(&[("hourly", "0 * * * *")], async |machine| {
        machine.run_takes.set(0);
        let visit_the_future = async |_: &Schedules| {
            pass(30 * MINUTE).await;
            machine.offset.update(|it| it + 3650 * DAY);
            pass(20 * MINUTE).await;
            machine.offset.update(|it| it - 3650 * DAY);
            pass(30 * MINUTE).await;
        };
        machine.daemon(visit_the_future).await;
        assert_eq!(machine.runs_of("hourly")[1..], ["01-01 01:00"]);
    });
}

#[test]
fn five_failures_in_a_row_park_a_schedule_and_a_success_forgives_earlier_ones() {
    with_schedules(&[("hourly", "0 * * * *")], async |machine| {
        let test = async |schedules: &Schedules| {
            pass(30 * MINUTE).await;
            for (refuses, hours, parked) in
                [(true, 4, false), (false, 1, false), (true, 4, false), (true, 9, true)]
            {
                machine.refuses.set(refuses);
                pass(hours * HOUR).await;
                let row = schedules.rows().await.unwrap().remove(0);
                assert_eq!((row.parked, row.problem.is_some()), (parked, refuses));
            }
            assert_eq!(machine.runs_of("hourly").len(), 10);
            let mut alerts = schedules.alerts.open().await;
            let kinds = std::iter::from_fn(|| alerts.try_recv().ok()).map(|alert| alert.kind);
            let expected = [vec![AlertKind::RunNotOpened; 9], vec![AlertKind::Parked]].concat();
            assert_eq!(Vec::from_iter(kinds), expected);
            schedules.branch.revive("hourly");
            pass(MINUTE).await;
        };
        machine.daemon(test).await;
        assert_eq!(machine.runs_of("hourly").len(), 11, "one run catches up");
    });
}
