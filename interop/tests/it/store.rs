//! The store contract, and recovery from faults, on a real Valkey.

use crate::support::*;
use sluicegate::store::{Bus, LogKey, Logs, Records, Replay, Table};
use sluicegate_redis::RedisStore;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicUsize, Ordering::SeqCst};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

const MINUTE: Duration = Duration::from_mins(1);

async fn cli(port: u16, words: &str) -> String {
    let mut cli = command("valkey-cli", &["-p", &port.to_string()]);
    cli.args(words.split(' '));
    output(cli).await
}

async fn await_cluster(port: u16) {
    while !cli(port, "cluster info").await.contains("cluster_state:ok") {
        sleep(Duration::from_millis(100)).await;
    }
}

async fn connect(port: u16) -> RedisStore {
    RedisStore::connect(&format!("redis://127.0.0.1:{port}")).await.unwrap()
}

async fn can_write(store: &RedisStore) -> bool {
    store.create(Table::TASKS, "key", "old".into(), Some(MINUTE)).await.is_ok()
}

/// Stands before a server, as a load balancer does, and fails on demand.
#[derive(Default)]
struct Relay {
    target: AtomicU16,
    /// Connections made before this last rose pass nothing on.
    silences: AtomicUsize,
    /// The next command on one of the store's keys is run, and its connection is then cut.
    loses_a_reply: AtomicBool,
}

impl Relay {
    async fn start(target: u16) -> (Arc<Self>, u16) {
        let listener = TcpListener::bind(ANY_PORT).await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let relay = Arc::new(Self { target: target.into(), ..Self::default() });
        let shared = relay.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(shared.clone().carry(client));
            }
        });
        (relay, port)
    }

    async fn carry(self: Arc<Self>, mut client: TcpStream) -> std::io::Result<()> {
        let mut server = TcpStream::connect(("127.0.0.1", self.target.load(SeqCst))).await?;
        let (silences, mut is_doomed) = (self.silences.load(SeqCst), false);
        loop {
            let (mut up, mut down) = (Vec::with_capacity(1 << 16), Vec::new());
            let count = tokio::select! {
                count = client.read_buf(&mut up) => count?,
                count = server.read_buf(&mut down) => count?,
            };
            if count == 0 || (is_doomed && !down.is_empty()) {
                return Ok(());
            }
            is_doomed |= String::from_utf8_lossy(&up).contains("sluicegate:")
                && self.loses_a_reply.swap(false, SeqCst);
            if silences == self.silences.load(SeqCst) {
                server.write_all(&up).await?;
                client.write_all(&down).await?;
            }
        }
    }
}

async fn passes_the_contract(url: &str, ca: Option<Vec<u8>>) {
    let connect = async || RedisStore::connect_trusting(url, ca.clone()).await.unwrap();
    sluicegate::store::contract::check(&connect().await, &connect().await).await;
}

#[tokio::test]
async fn with_a_password_and_tls() {
    let (folder, plain, secure) = (tempfile::tempdir().unwrap(), free_port(), free_port());
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    std::fs::write(
        folder.path().join("both.pem"),
        made.cert.pem() + &made.signing_key.serialize_pem(),
    )
    .unwrap();
    let options = format!(
        "--requirepass word --tls-port {secure} --tls-cert-file both.pem --tls-key-file both.pem --tls-auth-clients no"
    );
    let _valkey = Daemon::valkey(&folder, plain, &options).await;
    passes_the_contract(
        &format!("rediss://:word@127.0.0.1:{secure}"),
        Some(made.cert.pem().into()),
    )
    .await;
    let error =
        RedisStore::connect(&format!("redis://:marked@127.0.0.1:{plain}")).await.err().unwrap();
    assert!(!format!("{error:?}").contains("marked"));

    // A CA that was added for something else leaves the system's in force.
    let other = rcgen::generate_simple_self_signed(["other.test".into()]).unwrap();
    std::fs::write(folder.path().join("other.pem"), other.cert.pem()).unwrap();
    let mut doctor = command(built("sluicegate"), &["docs", "--doctor", "--ca-file", "other.pem"]);
    doctor.current_dir(&folder).env("SSL_CERT_FILE", "both.pem");
    doctor.env("SLUICEGATE_STORE", format!("rediss://:word@127.0.0.1:{secure}"));
    assert_has(output(doctor).await, "ok   store");
}

#[tokio::test]
async fn on_a_cluster() {
    let (folder, ports) = (tempfile::tempdir().unwrap(), [(); 3].map(|()| free_port()));
    let mut nodes = Vec::new();
    for port in ports {
        let options = format!(
            "--cluster-enabled yes --cluster-config-file {port}.conf --cluster-port {}",
            free_port()
        );
        nodes.push(Daemon::valkey(&folder, port, &options).await);
    }
    let mut create = command("valkey-cli", &["--cluster-yes", "--cluster", "create"]);
    create.args(ports.map(|port| format!("127.0.0.1:{port}")));
    output(create).await;
    for port in ports {
        await_cluster(port).await;
    }
    passes_the_contract(&format!("redis://127.0.0.1:{}", ports[0]), None).await;
}

#[tokio::test]
async fn with_host_name_certificates_the_bus_outlives_the_first_node() {
    let (folder, ports) = (tempfile::tempdir().unwrap(), [(); 3].map(|()| free_port()));
    let made = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
    let both = made.cert.pem() + &made.signing_key.serialize_pem();
    std::fs::write(folder.path().join("both.pem"), both).unwrap();
    let mut nodes = Vec::new();
    for port in ports {
        let options = format!(
            "--port 0 --tls-port {port} --tls-cluster yes --tls-auth-clients no --tls-cert-file both.pem \
             --tls-key-file both.pem --tls-ca-cert-file both.pem --cluster-enabled yes \
             --cluster-config-file {port}.conf --cluster-port {} --cluster-announce-hostname localhost \
             --cluster-preferred-endpoint-type hostname",
            free_port()
        );
        nodes.push(Daemon::valkey(&folder, port, &options).await);
    }
    let addresses = ports.map(|port| format!("127.0.0.1:{port}")).join(" ");
    cli(ports[0], &format!("--tls --insecure --cluster-yes --cluster create {addresses}")).await;
    while cli(ports[0], "--tls --insecure cluster nodes").await.matches(",localhost").count() < 3 {
        sleep(Duration::from_millis(100)).await;
    }
    let url = format!("rediss://localhost:{}", ports[0]);
    let store = RedisStore::connect_trusting(&url, Some(made.cert.pem().into())).await.unwrap();
    let has_heard = Arc::new(AtomicBool::new(false));
    let flag = has_heard.clone();
    store.subscribe(Box::new(move |_| flag.store(true, SeqCst)));
    nodes.remove(0);
    for _ in 0..200 {
        cli(ports[1], "--tls --insecure publish sluicegate:1:bus:0 hello").await;
        sleep(Duration::from_millis(100)).await;
        if has_heard.load(SeqCst) {
            return;
        }
    }
    panic!("no node has a subscriber");
}

#[tokio::test]
async fn a_sentinel_and_a_full_store_are_called_what_they_are_and_no_key_is_logged() {
    let (folder, sentinel, port) = (tempfile::tempdir().unwrap(), free_port(), free_port());
    let settings = format!("bind 127.0.0.1\nport {sentinel}\n");
    std::fs::write(folder.path().join("sentinel.conf"), settings).unwrap();
    let mut start = command("valkey-server", &["sentinel.conf", "--sentinel"]);
    let _sentinel = Daemon::start(start.current_dir(&folder), sentinel).await;
    let refusal = RedisStore::connect(&format!("redis://127.0.0.1:{sentinel}")).await.err();
    assert_has(format!("{refusal:?}"), "it is a Sentinel");

    let _valkey =
        Daemon::valkey(&folder, port, "--maxmemory 1 --rename-command GETDEL hidden").await;
    let store = connect(port).await;
    let full = store.create(Table::TASKS, "key", "value".into(), None).await.unwrap_err();
    assert_has(full, "store is full");
    let unknown = format!("{:?}", store.take(Table::SESSIONS, "marked").await.unwrap_err());
    assert!(unknown.contains("unknown command") && !unknown.contains("marked"), "{unknown}");
}

#[tokio::test]
async fn with_sqlite_a_session_outlasts_a_kill() {
    let (folder, address) = (tempfile::tempdir().unwrap(), format!("127.0.0.1:{}", free_port()));
    let mut server = command(built("sluicegate-conformance"), &["--store", "sqlite:state.db"]);
    server.current_dir(&folder).env("SLUICEGATE_SEALING_KEYS", "k".repeat(32));
    let (process, url) = serve(&mut server, &address).await;
    crate::conformance::pass_the_suite(&url).await;
    let client = Client::http(&url).revision(Revision::V2025_11_25).connect().await.unwrap();
    process.kill();
    process.exit().await.unwrap();
    let restarted = Process::spawn(&mut server).unwrap();
    restarted.url().await.unwrap();
    let ping = client.endpoint().unwrap().post(client.message("ping", json!({}))).await.unwrap();
    assert_eq!(ping.status, 200);
}

#[tokio::test]
async fn a_closed_connection_costs_no_request_and_a_failed_sign_in_is_tried_again() {
    let (folder, port) = (tempfile::tempdir().unwrap(), free_port());
    let _valkey = Daemon::valkey(&folder, port, "").await;
    cli(port, "acl setuser app on >word ~* &* +@all").await;
    let store = RedisStore::connect(&format!("redis://app:word@127.0.0.1:{port}")).await.unwrap();
    cli(port, "client kill type normal").await;
    // This gives the store's task a turn to see the close.
    cli(port, "ping").await;
    assert!(can_write(&store).await);

    cli(port, "acl setuser app off").await;
    cli(port, "client kill type normal").await;
    assert!(!can_write(&store).await && !can_write(&store).await);
    cli(port, "acl setuser app on").await;
    assert!(can_write(&store).await);
}

#[tokio::test]
async fn a_silent_or_demoted_server_is_left_and_only_reads_are_resent() {
    let (folder, old, new) = (tempfile::tempdir().unwrap(), free_port(), free_port());
    let _valkeys = tokio::join!(Daemon::valkey(&folder, old, ""), Daemon::valkey(&folder, new, ""));
    let (relay, port) = Relay::start(old).await;
    let store = connect(port).await;
    relay.silences.fetch_add(1, SeqCst);
    assert_eq!([can_write(&store).await, can_write(&store).await], [false, true]);

    relay.loses_a_reply.store(true, SeqCst);
    assert_eq!(store.get(Table::TASKS, "key", None).await.unwrap().unwrap(), "old");
    relay.loses_a_reply.store(true, SeqCst);
    assert!(store.add("calls", 1, MINUTE).await.is_err());
    assert_eq!(store.add("calls", 1, MINUTE).await.unwrap(), 2);

    relay.target.store(new, SeqCst);
    cli(old, &format!("replicaof 127.0.0.1 {new}")).await;
    assert!(can_write(&store).await);
}

#[tokio::test]
async fn a_cluster_is_never_mistaken_and_applies_a_resent_write_once() {
    let (folder, node) = (tempfile::tempdir().unwrap(), free_port());
    let (relay, port) = Relay::start(node).await;
    let options = format!(
        "--cluster-enabled yes --cluster-port {} --cluster-announce-ip 127.0.0.1 --cluster-announce-port {port}",
        free_port()
    );
    let _valkey = Daemon::valkey(&folder, node, &options).await;
    cli(node, "cluster addslotsrange 0 16383").await;
    await_cluster(node).await;
    cli(node, "acl setuser narrow on >word ~* &* +@all -cluster").await;
    let narrow = RedisStore::connect(&format!("redis://narrow:word@127.0.0.1:{port}")).await;
    assert_has(format!("{:?}", narrow.err().unwrap()), "cluster|nodes");

    let (store, log) = (connect(port).await, LogKey { session: "s", stream: 1 });
    store.open(log, MINUTE).await.unwrap();
    assert!(can_write(&store).await);
    let lose_a_reply = || assert!(!relay.loses_a_reply.swap(true, SeqCst));
    lose_a_reply();
    store.append(log, &["one".into()], true, MINUTE).await.unwrap();
    lose_a_reply();
    assert!(store.swap(Table::TASKS, "key", b"old", "new".into()).await.unwrap());
    lose_a_reply();
    assert_eq!(store.add("calls", 3, MINUTE).await.unwrap(), 3);
    assert_eq!(
        store.read(log, 0, Duration::ZERO).await.unwrap(),
        Replay::Events { events: vec!["one".into()], ended: true }
    );
}
