//! How long an answer to a request takes while another session's request is stuck on the same connection.

use std::time::Instant;

use canopy_tests::harness::World;
use rustix::process::Signal;
use serde_json::json;

use crate::report::{median, row};

const ROUNDS: usize = 21;

pub fn answers(_: usize) {
    let world = World::start();
    let (asking, frozen) = (world.open_fake(&[]), world.open_fake(&[]));
    let (holder, mut client) = (frozen.holder(), world.connect());
    for (name, is_stuck) in
        [("an answer, alone", false), ("behind a prompt to a frozen holder", true)]
    {
        if is_stuck {
            holder.signal(Signal::STOP);
            client.begin("send_message", frozen.params(json!({"text": "say late"})));
        }
        let times = Vec::from_iter((0..ROUNDS).map(|_| {
            let turn = asking.send("ask-bytes 100");
            let answer = asking.choice(&asking.await_request(), "allow_once");
            let began = Instant::now();
            client.call("answer_request", answer);
            let took = began.elapsed().as_secs_f64() * 1e3;
            asking.wait(&turn);
            took
        }));
        let worst = times.iter().copied().fold(0.0, f64::max);
        row(name, format!("{:.1} ms, at worst {worst:.1}", median(times)));
    }
    holder.signal(Signal::CONT);
}
