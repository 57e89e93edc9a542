use std::fs;
use std::path::Path;

use canopy_journal::record::{JUMP, Kind};
use canopy_wire::Seq;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const TORN: &[u8] = br#"{"fact":"jump","rebooted":false}"#;

fn writer(folder: &Path) -> Writer {
    Writer::recover(folder, Writer::lock(folder).unwrap().unwrap()).unwrap()
}

fn journal_of(payloads: &[Vec<u8>]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    Writer::create(folder.path(), b"first").unwrap();
    let mut writer = writer(folder.path());
    payloads.iter().for_each(|payload| writer.push(0, Kind::Output, payload));
    writer.flush().unwrap();
    folder
}

/// Reads to the end of the journal, and returns each record's last sequence number and its payload.
fn read_on(reader: &mut Reader, budget: usize) -> Vec<(Seq, Vec<u8>)> {
    let mut records = Vec::new();
    let mut keep = |record: &canopy_journal::record::Record| {
        records.push((record.last(), record.payload.to_vec()));
        io::Result::Ok(())
    };
    while reader.read(budget, &mut keep).unwrap() {}
    records
}

fn read_all(folder: &Path) -> Vec<(Seq, Vec<u8>)> {
    read_on(&mut Reader::open(folder).unwrap(), 1 << 16)
}

fn payloads() -> impl Strategy<Value = Vec<Vec<u8>>> {
    let byte = any::<u8>().prop_filter("a line has no newline", |byte| *byte != b'\n');
    prop::collection::vec(prop::collection::vec(byte, 0..24), 1..4)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 4, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_tail_torn_at_any_byte_is_recovered(payloads in payloads(), budget in 1usize..100) {
        let folder = journal_of(&payloads);
        let (folder, path) = (folder.path(), folder.path().join(FILE));
        let (bytes, records) = (fs::read(&path).unwrap(), read_all(folder));
        for cut in records[0].0 as usize + 1..bytes.len() {
            fs::write(&path, &bytes[..cut]).unwrap();
            // This reader has seen the torn part already, and must agree with one that comes later.
            let mut early = Reader::open(folder).unwrap();
            let mut seen = read_on(&mut early, budget);
            writer(folder).append(b"after").unwrap();
            seen.extend(read_on(&mut early, budget));
            prop_assert_eq!(&seen, &read_all(folder));
            prop_assert!(fs::read(&path).unwrap().starts_with(&bytes[..cut]));

            let whole = records.iter().take_while(|(last, _)| (*last as usize) < cut).count();
            prop_assert_eq!(&seen[..whole], &records[..whole]);
            let added: Vec<_> = seen[whole..].iter().map(|(last, payload)| (*last >= JUMP, &payload[..])).collect();
            if bytes[cut - 1] == b'\n' {
                prop_assert_eq!(added, [(false, &b"after"[..])]);
            } else {
                prop_assert_eq!(added, [(true, TORN), (true, &b"after"[..])]);
            }
        }
    }
}

#[test]
fn a_reboot_jumps_once() {
    let folder = journal_of(&[]);
    fs::write(folder.path().join("boot"), "an earlier boot").unwrap();
    drop(writer(folder.path()));
    writer(folder.path()).append(b"after").unwrap();
    let records = read_all(folder.path());
    assert_eq!(records.len(), 3);
    assert_eq!(records[1].1, br#"{"fact":"jump","rebooted":true}"#);
    assert_eq!(records[2].0 - JUMP + 1, fs::metadata(folder.path().join(FILE)).unwrap().len());
}

#[test]
fn a_damaged_record_costs_only_itself() {
    let folder = journal_of(&[b"one".into(), b"two".into(), b"three".into()]);
    let path = folder.path().join(FILE);
    fs::write(&path, fs::read_to_string(&path).unwrap().replace("two", "twO")).unwrap();
    let payloads: Vec<_> =
        read_all(folder.path()).into_iter().map(|(_, payload)| payload).collect();
    assert_eq!(payloads, [&b"first"[..], b"one", b"three"]);
}

#[test]
fn there_is_one_writer_at_a_time() {
    let folder = journal_of(&[]);
    let first = writer(folder.path());
    let inherited = first.file().try_clone().unwrap();
    drop(first);
    assert!(Writer::lock(folder.path()).unwrap().is_none());
    drop(inherited);
    assert!(Writer::lock(folder.path()).unwrap().is_some());
}

fn long_journal() -> tempfile::TempDir {
    journal_of(
        &(0..12_000)
            .map(|number| format!("the agent says {number}").into_bytes())
            .collect::<Vec<_>>(),
    )
}

#[test]
fn a_journal_sealed_again_and_again_reads_the_same_and_goes_on() {
    let folder = long_journal();
    let folder = folder.path();
    let size = fs::metadata(folder.join(FILE)).unwrap().len();
    let mut expected = read_all(folder);
    for _ in 0..2 {
        // Interrupt one sealing. The blocks that it leaves behind must not confuse the next one.
        let blocks = std::cell::Cell::new(0);
        seal(folder, writer(folder), || blocks.replace(blocks.get() + 1) == 2).unwrap();
        seal(folder, writer(folder), || false).unwrap();
        writer(folder).append(b"after").unwrap();
        let records = read_all(folder);
        assert!(records.starts_with(&expected) && records.last().unwrap().1 == b"after");
        assert_eq!(
            records.last().unwrap().0 + 1,
            Contents::open(folder).unwrap().length().unwrap()
        );
        expected = records;
    }
    assert!(fs::metadata(folder.join(SEALED_FILE)).unwrap().len() < size / 4);
    let (last, payload) = &expected[7000];
    assert!(line_around(&Contents::open(folder).unwrap(), *last).unwrap().ends_with(payload));
}

#[test]
fn a_writer_keeps_its_lock_and_its_later_records_through_a_sealing() {
    let folder = long_journal();
    let folder = folder.path();
    let mut writer = writer(folder);
    let outdated = compress(folder, || false).unwrap().unwrap();
    writer.append(b"meanwhile").unwrap();
    let expected = read_all(folder);
    assert!(writer.start_new_file(folder, outdated, SessionState::Open).is_err());

    let sealed = compress(folder, || false).unwrap().unwrap();
    writer.start_new_file(folder, sealed, SessionState::Open).unwrap();
    assert!(Writer::lock(folder).unwrap().is_none());
    writer.append(b"after").unwrap();
    let records = read_all(folder);
    assert!(records.starts_with(&expected) && records.last().unwrap().1 == b"after");
    assert!(fs::metadata(folder.join(FILE)).unwrap().len() < 256);
}

#[test]
fn damage_to_a_sealed_journal_costs_one_block_at_most() {
    let folder = long_journal();
    let folder = folder.path();
    seal(folder, writer(folder), || false).unwrap();
    let (whole, sealed) = (read_all(folder), fs::File::open(folder.join(SEALED_FILE)).unwrap());
    let second_header = super::sealed::index(&sealed, u64::MAX).unwrap()[0].end_offset() as usize;
    for (file, at) in
        [(SEALED_FILE, second_header + 3), (SEALED_FILE, second_header + 9000), (FILE, 50)]
    {
        let (path, sound) = (folder.join(file), fs::read(folder.join(file)).unwrap());
        fs::write(&path, [&sound[..at], &[!sound[at]], &sound[at + 1..]].concat()).unwrap();
        let left = read_all(folder);
        assert!((7000..whole.len()).contains(&left.len()), "{} records are left", left.len());
        assert!(
            left.iter().all(|record| whole.binary_search(record).is_ok()) && left[0] == whole[0]
        );
        fs::write(&path, sound).unwrap();
    }
}
