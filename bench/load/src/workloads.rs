//! The table of everything that is timed.

use crate::client::{BATCHING, OLDER};
use crate::documents::RARE_WORD;
use crate::gateways::TOOLS_EACH;
use crate::job::{Flow, Job, ascii, mixed};
use crate::workload::{Credential, Workload};

const OURS: &str = "sluicegate-bench-server http PORT";
const RMCP: &str = "peer-rmcp http PORT";
const NEVA: &str = "peer-neva http PORT";
pub(crate) const WIDE: &str = "sluicegate-bench-wide --http PORT";
const RMCP_WIDE: &str = "peer-rmcp-wide http PORT";
const WIDE_SESSIONS: &str = "sluicegate-bench-wide --http PORT --sessions";
/// It serves what a gateway would, with no gateway between.
const DIRECT: &str = "sluicegate-bench-wide --http PORT --prefix b";
const NEVA_OLDER: &str = "peer-neva-older http PORT";

pub(crate) const PLAIN: [&str; 3] = [OURS, RMCP, NEVA];
const STDIO: [&str; 3] = ["sluicegate-bench-server stdio", "peer-rmcp stdio", "peer-neva stdio"];
const FEATURES: [&str; 3] = [WIDE, RMCP_WIDE, "peer-neva-wide http PORT"];
const PROGRESS: [&str; 3] = [WIDE, RMCP_WIDE, "peer-neva-progress http PORT"];
const SESSIONS: [&str; 3] = [WIDE_SESSIONS, "peer-rmcp sessions PORT", NEVA_OLDER];
/// In a session, neva sends progress and questions on a separate GET stream, which is another job.
const SESSION_STREAMS: [&str; 2] = [WIDE_SESSIONS, "peer-rmcp-wide sessions PORT"];
const REDIS: [&str; 1] = ["sluicegate-bench-wide --http PORT --sessions --store REDIS"];
const JWT: [&str; 2] = [
    "sluicegate-bench-wide --http PORT --issuer UPSTREAM --audience bench",
    "peer-neva-wide jwt PORT",
];

/// The usual size of a text, in bytes.
const TEXT: usize = 400;
/// More than a server remembers, so that it checks the signature of each.
const STRANGERS: usize = 20_000;

/// A usual size, and the workload at any size.
type Feature = (usize, fn(usize) -> Workload);

pub(crate) fn all() -> Vec<Workload> {
    let features =
        [&content()[..], &conversations(), &sessions(), &hosting(), &many_tools(), &operating()]
            .concat();
    let sized = features.into_iter().flat_map(|(usual, at)| [at(usual), at(10 * usual)]);
    plain().into_iter().chain(sized).chain(of_one_size()).chain(gateways()).chain(rules()).collect()
}

pub(crate) fn small(name: &str) -> Workload {
    Workload::new(name, Job::echo(ascii(32)), &PLAIN)
}

fn plain() -> Vec<Workload> {
    let http = |name: &str, text| Workload::new(name, Job::echo(text), &PLAIN);
    let stdio = |name: &str, text| Workload::new(name, Job::echo(text), &STDIO).in_flight(1);
    vec![
        small("HTTP, 32 B").headline(),
        http("HTTP, 4 KiB", mixed(4 << 10)).headline(),
        http("HTTP, 64 KiB", mixed(64 << 10)).headline(),
        http("HTTP, 640 KiB", mixed(640 << 10)),
        http("HTTP, 64 KiB of ASCII", ascii(64 << 10)),
        small("HTTP, 1 connection").in_flight(1),
        small("HTTP, 256 connections").in_flight(256),
        Workload::new("HTTP, older era", Job::echo(ascii(32)), &[OURS, RMCP, NEVA_OLDER])
            .revision(OLDER),
        Workload::new("Listing 53 tools", Job::listing(53), &PLAIN).headline(),
        stdio("stdio, 64 in flight", ascii(32)).in_flight(64).headline(),
        stdio("stdio, 1 in flight", ascii(32)).beside("floor", "floor stdio").headline(),
        stdio("stdio, 64 KiB", mixed(64 << 10)),
        small("Both cores, CPU, 32 B").on_both_cores(),
        small("Both cores, rate, 32 B").on_both_cores().rate(),
        http("Both cores, rate, 4 KiB", mixed(4 << 10)).on_both_cores().rate(),
        small("Start-up, 53 tools").start_up(),
    ]
}

fn content() -> [Feature; 7] {
    fn row(name: String, job: Job) -> Workload {
        Workload::new(name, job, &FEATURES)
    }
    [
        (10, |n| row(format!("Nested arguments, {n} items"), Job::nested_arguments(n))),
        (10, |n| row(format!("Structured output, {n} items"), Job::structured_output(n))),
        (50, |n| row(format!("Image, {n} KiB"), Job::image(n << 10))),
        (40, |n| row(format!("Resource template, {n} lines"), Job::resource_template(n))),
        (TEXT, |n| row(format!("Prompt, {n} B"), Job::prompt(mixed(n)))),
        (TEXT, |n| row(format!("Error from a tool, {n} B"), Job::tool_error(mixed(n)))),
        (10, |n| row(format!("Error in arguments, {n} items"), Job::wrong_arguments(n))),
    ]
}

fn conversations() -> [Feature; 3] {
    [
        (10, |n| {
            Workload::new(format!("Batch, {n} calls"), Job::batch(n), &[OURS, NEVA_OLDER])
                .revision(BATCHING)
        }),
        (10, |n| Workload::new(format!("Progress, {n} events"), Job::progress(n), &PROGRESS)),
        (TEXT, |n| {
            Workload::new(format!("Question, {n} B"), Job::question(mixed(n)), &FEATURES)
                .beside("if it may write", "sluicegate-bench-wide --http PORT --may-write")
        }),
    ]
}

fn sessions() -> [Feature; 5] {
    fn streaming(name: String, job: Job) -> Workload {
        Workload::new(name, job, &SESSION_STREAMS).in_session()
    }
    [
        (TEXT, |n| echo("Session, call", n, &SESSIONS).in_session()),
        (10, |n| streaming(format!("Session, {n} progress events"), Job::progress(n))),
        (TEXT, |n| streaming(format!("Session, question, {n} B"), Job::question(mixed(n)))),
        (TEXT, |n| redis(format!("Redis, call, {n} B"), Job::echo(mixed(n))).in_session()),
        (10, |n| redis(format!("Redis, {n} progress events"), Job::progress(n)).in_session()),
    ]
}

fn hosting() -> [Feature; 7] {
    fn with(flags: &str) -> String {
        format!("{WIDE} {flags}")
    }
    [
        (TEXT, |n| {
            echo("JWT, seen before", n, &JWT)
                .credential(Credential::Tokens(1))
                .beside("no token", WIDE)
        }),
        (TEXT, |n| echo("Engine axum", n, &[&with("--engine axum"), RMCP, NEVA])),
        (TEXT, |n| echo("Engine actix-web", n, &[&with("--engine actix"), RMCP, NEVA])),
        (TEXT, |n| {
            echo("Mounted rmcp handler", n, &[&with("--mounted"), RMCP]).beside("native", WIDE)
        }),
        (TEXT, |n| {
            forward("Forwarded upstream", n, &[WIDE, RMCP_WIDE]).beside("floor", "floor-relay PORT")
        }),
        (TEXT, api),
        (TEXT, linked),
    ]
}

fn many_tools() -> [Feature; 3] {
    fn row(what: &str, tools: usize, job: fn(usize) -> Job) -> Workload {
        let servers = [
            format!("sluicegate-bench-many http PORT {tools}"),
            format!("peer-rmcp-many http PORT {tools}"),
            format!("peer-neva-many http PORT {tools}"),
        ];
        Workload::new(format!("{what} {tools} tools"), job(tools), &servers)
    }
    [
        (500, |n| row("Call among", n, Job::search)),
        // A listing is long, so more at once would outlast the round.
        (500, |n| row("Listing", n, Job::listing).in_flight(4)),
        (500, |n| row("Start-up,", n, Job::search).start_up()),
    ]
}

/// What has no peer, to show how its cost grows.
fn operating() -> [Feature; 6] {
    fn users(what: &str, flow: Flow, count: usize) -> Workload {
        let name = format!("{what}, {count} at once");
        Workload::new(name, Job::of_flow(flow), &[api_with_sign_in()]).in_flight(count)
    }
    fn gateway(sources: usize, flags: &str) -> [String; 1] {
        [format!("sluicegate serve SOURCES=many:{sources}{flags}")]
    }
    [
        (5, |n| {
            let name = format!("Gateway, search in {} tools", n * TOOLS_EACH);
            Workload::new(name, Job::find_tool(), &gateway(n, " --tools search")).in_flight(4)
        }),
        (5, |n| {
            Workload::new(
                format!("Gateway, reload of {n} sources"),
                Job::of_flow(Flow::Reload),
                &gateway(n, ""),
            )
            .time()
        }),
        (TEXT, |n| {
            let servers = ["sluicegate serve SOURCES=stdio:1 --store SQLITE"];
            let row = Workload::new(
                format!("SQLite, relayed call, {n} B"),
                Job::relayed_echo(mixed(n)),
                &servers,
            );
            row.in_session().beside("in memory", "sluicegate serve SOURCES=stdio:1")
        }),
        (3, |n| users("Sign-in and linking", Flow::SignIn, n)),
        (3, |n| users("Token refresh", Flow::Refresh, n)),
        (500, |n| {
            let servers = [format!("sluicegate docs --root DOCUMENTS={n} --http PORT")];
            let job = Job::search_documents(RARE_WORD, n);
            Workload::new(format!("Search in {n} documents"), job, &servers).on_both_cores().time()
        }),
    ]
}

fn of_one_size() -> [Workload; 7] {
    let forwarded = |what| forward(what, TEXT, &[WIDE, RMCP_WIDE]);
    [
        forwarded("Forwarded, 1 connection").in_flight(1),
        forwarded("Forwarded, 256 connections").in_flight(256),
        forwarded("Forwarded, both cores").on_both_cores(),
        forwarded("Forwarded, both cores, 1 connection").on_both_cores().in_flight(1),
        Workload::new("Session, opened and ended", Job::handshake(), &SESSIONS),
        redis("Redis, session opened and ended".into(), Job::handshake()),
        echo("JWT, not seen before", TEXT, &JWT).credential(Credential::Tokens(STRANGERS)),
    ]
}

fn gateways() -> Vec<Workload> {
    fn row(what: &str, sources: &str, job: Job) -> Workload {
        let servers = [
            format!("sluicegate serve SOURCES={sources}"),
            format!("mcp-proxy --config SOURCES={sources}"),
        ];
        Workload::new(format!("Gateway, {what}"), job, &servers)
    }
    let (small, large) = (|| Job::relayed_echo(ascii(32)), || Job::relayed_echo(mixed(64 << 10)));
    let listing = |sources: usize| {
        let what = format!("listing {sources} sources of {TOOLS_EACH} tools");
        row(&what, &format!("many:{sources}"), Job::listing(sources * TOOLS_EACH)).in_flight(4)
    };
    vec![
        row("to stdio", "stdio:1", small()),
        row("to stdio, older era", "stdio:1", small()).in_session(),
        row("to stdio, 64 KiB", "stdio:1", large()),
        row("to HTTP", "http:1", small()),
        row("to HTTP, 64 KiB", "http:1", large()),
        row("to stdio, 1 in flight", "stdio:1", small()).added_latency().beside("direct", DIRECT),
        row("to HTTP, 1 in flight", "http:1", small()).added_latency().beside("direct", DIRECT),
        row("memory with 10 sources", "stdio:10", small()).memory(),
        listing(5),
        listing(50),
    ]
}

fn rules() -> [Workload; 4] {
    const TO_STDIO: &str = "sluicegate serve SOURCES=stdio:1 --issuer UPSTREAM --audience bench";
    const TO_HTTP: &str = "sluicegate serve SOURCES=http:1 --issuer UPSTREAM --audience bench";
    const LISTS: &str =
        "--log json --read role:staff,subject:user-0 --write role:sre,subject:user-0";
    const MORE: &str =
        "--hidden-fields email --when caller.subject.startsWith('user-')&&size(arguments.text)<99";
    fn row(what: &str, plain: &'static str, flags: &str) -> Workload {
        let job = Job::relayed_echo(ascii(32));
        Workload::new(format!("Rules and audit, {what}"), job, &[format!("{plain} {flags}")])
            .credential(Credential::Tokens(1))
            .beside("neither", plain)
    }
    [
        row("to stdio", TO_STDIO, LISTS),
        row("to HTTP", TO_HTTP, LISTS),
        row("with CEL, to stdio", TO_STDIO, &format!("{LISTS} {MORE}")),
        row("with CEL, to HTTP", TO_HTTP, &format!("{LISTS} {MORE}")),
    ]
}

fn echo(what: &str, bytes: usize, servers: &[&str]) -> Workload {
    Workload::new(format!("{what}, {bytes} B"), Job::echo(mixed(bytes)), servers)
}

fn redis(name: String, job: Job) -> Workload {
    Workload::new(name, job, &REDIS).beside("in memory", WIDE_SESSIONS)
}

fn forward(what: &str, bytes: usize, servers: &[impl AsRef<str>]) -> Workload {
    Workload::new(format!("{what}, {bytes} B"), Job::forward(bytes), servers)
        .credential(Credential::Key)
}

fn api(bytes: usize) -> Workload {
    let flags = "DESCRIPTION --base-url UPSTREAM --forward-header x-key --http PORT";
    let fastmcp = std::env::var("FASTMCP_PYTHON")
        .map(|python| format!("{python} bench/fastmcp_peer.py {flags}"));
    let servers = Vec::from_iter([format!("sluicegate api {flags}")].into_iter().chain(fastmcp));
    forward("`sluicegate api` beside FastMCP", bytes, &servers).beside("a written tool", WIDE)
}

fn api_with_sign_in() -> String {
    format!("sluicegate api DESCRIPTION --base-url UPSTREAM --http PORT {}", crate::sign_in::FLAGS)
}

fn linked(bytes: usize) -> Workload {
    let forwarding =
        "sluicegate api DESCRIPTION --base-url UPSTREAM --http PORT --forward-header x-key";
    forward("Signed in, on a linked account", bytes, &[api_with_sign_in()])
        .beside("forwarded", forwarding)
}
