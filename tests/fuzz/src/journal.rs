//! A journal's lines, and its files through crashes, sealing and damage.

use std::path::Path;
use std::{fs, io};

use canopy_journal::record::{Kind, Record};
use canopy_shim::journal::{FILE, Reader, SEALED_FILE, Writer, seal};
use canopy_wire::Seq;

use crate::Dice;

/// A line reads back as it was written, or not at all.
pub fn record(dice: &mut Dice) {
    let kind = *dice.pick(&[Kind::Output, Kind::Diagnostic, Kind::Decision, Kind::Fact]);
    let (seq, at) = ((dice.below(1 << 21) as Seq) << dice.below(33), dice.below(1 << 24) as u64);
    let (written, mut line) = (Record { seq, at, kind, payload: dice.bytes(80) }, Vec::new());
    written.encode(&mut line);
    line.pop();
    assert_eq!(Record::decode(&line), Some(written));
    dice.damage(&mut line);
    assert!(Record::decode(&line).is_none_or(|read| read == written));
    Record::decode(dice.bytes(255));
}

/// Only damage loses a record, none is ever invented, and what is appended afterwards can be read.
pub fn files(dice: &mut Dice) {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    Writer::create(folder, b"first").unwrap();
    let (mut known, mut ever) = (read(folder, 4096), Vec::new());
    for _ in 0..dice.below(12) {
        let Ok(mut writer) = Writer::recover(folder, Writer::lock(folder).unwrap().unwrap()) else {
            // No record is left in the live file to number the next one by.
            let sealed = Reader::open(folder).unwrap().contents().base();
            return assert!(known.is_empty() || sealed > 0);
        };
        let mut payload = dice.bytes(30).repeat(1 << dice.below(9));
        payload.retain(|byte| *byte != b'\n');
        let appended = (writer.next_seq(), payload);
        writer.append(&appended.1).unwrap();
        if dice.one_in(3) {
            let gives_up = dice.one_in(4);
            seal(folder, writer, || gives_up).unwrap();
        }
        let before = read(folder, 100 + dice.below(9000));
        assert!(before.starts_with(&known) && before.contains(&appended));

        let path = folder.join(dice.pick(&[FILE, SEALED_FILE, "boot"]));
        if let Some(mut bytes) = fs::read(&path).ok().filter(|_| dice.one_in(2)) {
            dice.damage(&mut bytes);
            fs::write(path, bytes).unwrap();
        }
        known = read(folder, 4096);
        // A second flip may bring back what the first took.
        ever.extend(before);
        assert!(known.iter().all(|record| ever.contains(record)));
    }
}

fn read(folder: &Path, budget: usize) -> Vec<(Seq, Vec<u8>)> {
    let (mut reader, mut records) = (Reader::open(folder).unwrap(), Vec::new());
    let mut keep = |record: &Record| {
        records.push((record.seq, record.payload.to_vec()));
        io::Result::Ok(())
    };
    while reader.read(budget, &mut keep).unwrap() {}
    assert!(records.is_sorted_by(|earlier, later| earlier.0 < later.0));
    records
}
