//! A pool of dynamic workers, one of which cannot start until its input is repaired.

use std::cell::Cell;
use std::error::Error;
use std::panic;
use std::rc::Rc;
use std::time::Duration;

use actix::prelude::*;
use canopy_supervisor::{ChildSpec, Handle, Shutdown, Strategy, Supervisor};

struct Reader(&'static str);

impl Actor for Reader {
    type Context = Context<Self>;
}

struct Read;

impl Message for Read {
    type Result = String;
}

impl Handler<Read> for Reader {
    type Result = String;

    fn handle(&mut self, _: Read, _: &mut Context<Self>) -> String {
        format!("a line of {}", self.0)
    }
}

impl Handler<Shutdown> for Reader {
    type Result = ();

    fn handle(&mut self, _: Shutdown, ctx: &mut Context<Self>) {
        println!("closing {}", self.0);
        ctx.stop();
    }
}

fn reader(file: &'static str, intact: Rc<Cell<bool>>, handle: &Handle<Reader>) -> ChildSpec {
    let open = move |_: &mut _| {
        assert!(intact.get(), "{file} is damaged");
        Reader(file)
    };
    ChildSpec::worker(file, "reader", open)
        .handle(handle)
        .graceful()
        .deadline(Duration::from_secs(1))
        .into()
}

fn main() -> Result<(), Box<dyn Error>> {
    // The tree reports these panics itself.
    panic::set_hook(Box::new(|_| {}));

    let pool = Supervisor::new(Strategy::OneForOne).stop_together();
    let root = Supervisor::new(Strategy::OneForOne)
        .budget(3, Duration::from_secs(60))
        .child(ChildSpec::supervisor("readers", "pool", &pool).critical());

    let (good, bad) = (Handle::new(), Handle::new());
    let repaired = Rc::new(Cell::new(false));
    pool.start_child(reader("good.log", Rc::new(Cell::new(true)), &good))?;
    pool.start_child(reader("bad.log", Rc::clone(&repaired), &bad))?;

    System::new().block_on(root.run("root", async {
        println!("{:?}", bad.send(Read).await);
        println!("{:?}", good.send(Read).await);
        println!("\n{}", root.snapshot());

        repaired.set(true);
        pool.revive("bad.log");
        println!("{:?}", bad.send(Read).await);
        println!("\n{}", root.snapshot());
    }))?;
    Ok(())
}
