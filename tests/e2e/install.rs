//! What an installation brings beside the binary: completions, man pages, the archive and the formula.

use std::fs;
use std::os::unix::fs::symlink;

use canopy_tests::harness::{World, assert_contains, read, repository, write};
use serde_json::json;

#[test]
fn completions_offer_commands_options_and_sessions_but_no_title_that_is_not_a_word() {
    let world = World::cold();
    let offers = |line: &str| {
        let ask = "canopy completions fish | source; complete -C $argv[1]";
        let answer = world.program("fish", &["--no-config", "-c", ask, line]).ok();
        answer.lines().map(|it| it.split('\t').next().unwrap().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(offers("canopy att"), ["attach"]);
    assert_eq!(offers("canopy run --workt"), ["--worktree"]);
    assert!(offers("canopy attach d").is_empty());
    assert!(!world.canopy_home.join("daemon.sock").exists(), "a Tab started a daemon");

    world.start_daemon();
    let open = |title| world.open_with(json!({"agent": "fake", "title": title}));
    let (_, hostile) = (open("notes"), open("no; touch pwned"));
    assert_eq!(offers("canopy attach no"), ["notes"]);
    assert_eq!(offers(&format!("canopy stop {}", &hostile.key[..6])), [&hostile.key[..8]]);

    let ask = "eval \"$(canopy completions bash)\"; COMP_WORDS=(canopy send no) COMP_CWORD=2
        _clap_complete_canopy canopy no; echo \"${COMPREPLY[@]}\"";
    assert_eq!(world.program("bash", &["-c", ask]).ok().trim(), "notes");
}

#[test]
fn zsh_completes_at_the_first_tab_from_a_file_in_its_path() {
    let world = World::cold();
    write(world.home.join("functions/_canopy"), world.canopy(&["completions", "zsh"]).ok());
    write(
        world.home.join(".zshrc"),
        "fpath+=~/functions; autoload compinit; compinit -u; PS1='ready '",
    );
    let terminal = world.terminal();
    terminal.enter("zsh");
    terminal.await_text("ready");
    terminal.type_text("canopy doct\t");
    terminal.await_text("canopy doctor");
}

#[test]
fn the_man_pages_have_each_command_with_its_examples() {
    let world = World::bare();
    world.canopy(&["man", "man/man1"]).ok();
    let page = |name| world.program("man", &["-M", "man", name]).env("LC_ALL", "C").ok();
    assert_contains(&page("canopy"), &["canopy-run(1)", "timed out"]);
    assert_contains(
        &page("canopy-daemon-stop"),
        &["--sessions", "canopy daemon stop --sessions\n"],
    );
}

#[test]
fn each_missing_build_tool_is_named_with_how_to_get_it() {
    let world = World::bare();
    let bin = world.root.join("bare");
    fs::create_dir(&bin).unwrap();
    for tool in ["/bin/bash", "/usr/bin/sed", "/usr/bin/dirname"] {
        symlink(tool, bin.join(tool.rsplit('/').next().unwrap())).unwrap();
    }
    let said = world.program(repository().join("ops/check-tools"), &[]).env("PATH", &bin).fails(1);
    assert_contains(&said, &["cargo is missing", "rustup.rs", "xcode-select", "nodejs.org"]);
}

#[test]
fn the_formula_takes_each_checksum_from_its_archive() {
    let world = World::bare();
    let formula = repository().join("ops/release/formula");
    let fill = || world.program(&formula, &["https://example.com/canopy", "."]);
    assert_contains(&fill().fails(1), &["aarch64-apple-darwin.tar.gz.sha256 is missing"]);

    let template = read(formula.with_file_name("canopy.rb"));
    let targets = template.lines().filter_map(|line| line.trim().strip_prefix("sha256 \"@"));
    let targets: Vec<_> = targets.map(|rest| rest.trim_end_matches("@\"")).collect();
    for (n, target) in targets.iter().enumerate() {
        let name = format!("canopy-{}-{target}.tar.gz", env!("CARGO_PKG_VERSION"));
        write(world.project.join(format!("{name}.sha256")), format!("{n:064}  {name}\n"));
    }
    let filled = fill().ok();
    assert!(!filled.contains('@') && targets.len() == 4, "{filled}");
    for (n, target) in targets.iter().enumerate() {
        assert_contains(&filled, &[&format!("{target}.tar.gz\"\n      sha256 \"{n:064}\"")]);
    }
}
