use super::*;

const DEFAULTS: &str = r#"
[sessions]
agent = "claude"
idle_timeout = "15m"
stall_after = "5m"
allow_bypass = false
keep_awake = true

[agents.claude]
protocol = "claude"
command = ["claude"]

[restart]
initial = "2s"
max = "2m"
fast_fail = "10s"
park_after = 5

[upgrade]
check_every = "30s"
max_wait = "never"

[http]
listen = "127.0.0.1:7420"
"#;

fn effect(settings: &Settings) -> String {
    let Settings { sessions, restart, upgrade, http, .. } = settings;
    let sessions =
        (sessions.idle_timeout, sessions.stall_after, sessions.allow_bypass, sessions.keep_awake);
    format!("{:?}", (sessions, restart, upgrade, http, settings.agent(settings.default_agent())))
}

#[test]
fn the_defaults_mean_the_same_however_they_are_saved() {
    let typed = DEFAULTS.replace("15m", "15 Min").replace("\"never\"", "'Never'");
    let typed =
        typed.replace("2m", "2 minutes").replace("30s", "0.5m").replace("127.0.0.1", "localhost");
    for text in
        [DEFAULTS.into(), format!("\u{feff}{DEFAULTS}"), DEFAULTS.replace('\n', "\r\n"), typed]
    {
        assert_eq!(effect(&Settings::parse(&text).unwrap()), effect(&Settings::default()));
    }
}

#[test]
fn a_mistake_is_reported_with_its_line_and_the_way_out() {
    for (text, expected) in [
        (
            "[sessions]\nidle_timout = '1m'",
            "line 2: unknown key `idle_timout` (did you mean `idle_timeout`?)",
        ),
        ("\n\n[session]", "line 3: unknown key `session` (did you mean `sessions`?)"),
        (
            "[agents.x]\nprotocol = 'cluade'",
            "line 2: unknown value `cluade` (did you mean `claude`?)",
        ),
        ("[agents.x]\nprotocol = 'acp'", "line 1: [agents.x] needs a command"),
        ("[agents.claude]\ncommand = 'claude -v'", "line 2: a command is a list of words"),
        (
            "[sessions]\nagent = 'claud'",
            "line 2: there is no agent `claud` (did you mean `claude`?)",
        ),
        ("[sessions]\npermission_mode = 'acceptedit'", "did you mean `acceptEdits`?"),
        (
            "[sessions]\nidle_timeout = 15",
            "line 2: invalid type: integer `15`, expected a time with a unit",
        ),
        ("\n[accounts.'../x']", "line 2: an account's name is"),
        ("[accounts.work]\n[sessions]\naccount_order = ['wrok']", "line 3: no such account"),
        ("[providers.x]\nbase_url = 'https://me:pw@host'", "line 2: a base_url takes no password"),
        ("[providers.x]\nbase_url = 'http://h'\ntoken_env = 'sk-1'", "line 3: token_env is"),
        ("[sessions]\nidle_timeout = '0s'", "must be above zero"),
        ("[notify]\non = ['finish']", "line 2: unknown value `finish` (did you mean `finished`?)"),
        ("[notify]\nntfy = 'https://ntfy.sh/'", "line 2: an ntfy URL ends in a topic"),
        ("[notify]\nwebhook = 'hooks.example/x'", "line 2: expected a URL that begins with"),
        (
            "[notify.ntfy]\nurl = 'https://a/b'\ndetail = true",
            "line 3: unknown key `detail` (did you mean `details`?)",
        ),
        (
            "idle_timeout = '1m'",
            "line 1: unknown key `idle_timeout` here; it belongs under [sessions]",
        ),
        ("[restart]\nlisten = '::1'", "it belongs under [http]"),
        ("[http]\nlisten = 7420", "line 2: expected an IP address and a port"),
        ("[http]\npublic_url = 'mac.ts.net'", "line 2: expected a URL such as"),
        ("[http]\npublic_url = 'https://me@mac.ts.net'", "line 2: expected a URL such as"),
        ("[sessions]\nagent = “claude”", "line 2: this has curly quotes"),
        ("[sessions]\nagent = 'claud' # it’s mine", "line 2: there is no agent"),
        ("[sessions]\nagent =\u{a0}'claude'", "line 2: this has an unusual space"),
        ("{\\rtf1\\ansi\n[sessions]}", "line 1: this is rich text"),
        ("[agents.claude]\nenv = 'KEY=hunter2'", "line 2: env is a table"),
        (
            "[agents.claude]\nenv.PATH = '/opt/bin:$PATH'",
            "line 2: the value of PATH names a variable",
        ),
        ("[hosts.pi]\nenv.KEY = '${OTHER_KEY}'", "line 2: the value of KEY names a variable"),
        ("[restart]\nmax = 'never'", "line 2: this cannot be \"never\""),
    ] {
        let message =
            Settings::parse(text).unwrap_err().in_file(Path::new("config.toml"), text).to_string();
        assert!(message.contains(expected) && !message.contains("hunter2"), "{message}");
    }
}

#[test]
fn another_encoding_is_named() {
    let utf16 = |text: &str| Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    let latin1 = b"[sessions]\n# caf\xe9".to_vec();
    for (bytes, line) in [(utf16("\u{feff}[http]"), 1), (utf16("[http]"), 1), (latin1, 2)] {
        let message =
            Settings::decode(Path::new("c"), &bytes, Settings::parse).unwrap_err().to_string();
        assert!(message.contains(&format!("line {line}: this is not UTF-8")), "{message}");
    }
}

#[test]
fn the_home_folder_is_known_by_each_of_its_names() {
    let env = Environment([("HOME".into(), "/me".into())].into());
    for home in ["~", "$HOME", "${HOME}"] {
        let text = r#"
            worktrees = {folder = "@/trees", setup."@/src" = ["sh", "@/setup"], check."@/src" = ["sh", "@/check"]}
            agents.claude = {command = ["@/node", "@/cli.js", "@x"], env = {DIR = "@", PW = "a$B"}}
            workers.w.command = ["cat", "@/a//b/"]
            hosts.pi.command = ["@/claude", "~/there"]
        "#;
        let mut settings = Settings::parse(&text.replace('@', home)).unwrap();
        settings.expand_home_in_words("/me");
        let sent = settings.for_a_host().agent("claude").unwrap();
        assert_eq!((&sent.command.args[0], &*sent.env.0["DIR"]), (&format!("{home}/cli.js"), home));
        let Agent { command, env: variables, .. } = settings.agent("claude").unwrap();
        assert_eq!(env.expand_home(command.program), Path::new("/me/node"));
        assert_eq!(command.args, ["/me/cli.js", &format!("{home}x")]);
        assert_eq!(Vec::from_iter(variables.0.values()), ["/me", "a$B"]);
        assert_eq!(env.expand_home(settings.worktrees.folder.unwrap()), Path::new("/me/trees"));
        assert_eq!(settings.worktrees.setup.values().next().unwrap().args, ["/me/setup"]);
        assert_eq!(settings.worktrees.check.values().next().unwrap().args, ["/me/check"]);
        assert_eq!(settings.workers["w"].command.args, ["/me/a//b/"]);
        let there = settings.hosts["pi"].command.clone().unwrap();
        assert_eq!((&*there.program, &*there.args[0]), ("~/claude", "~/there"));
    }
}

#[test]
fn a_public_url_is_read_as_a_browser_reads_it() {
    for (typed, host, origin) in [
        (" HTTPS://Mac.ts.net:443/ ", "mac.ts.net", "https://mac.ts.net"),
        ("http://[::1]:8080", "::1", "http://[::1]:8080"),
    ] {
        let url = PublicUrl::try_from(typed.to_owned()).unwrap();
        assert_eq!((&*url.host, &*url.origin), (host, origin));
    }
}
