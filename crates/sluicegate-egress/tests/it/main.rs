//! The guard on outbound requests. Addresses beyond loopback meet only pure functions and the recorder.
#![expect(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

use http::Method;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;
use sluicegate_egress::{self as egress, AddressClass, Client as Egress, Url};
use sluicegate_test::wiremock::ResponseTemplate;
use sluicegate_test::{MockUpstream, Recorder, Tripwire, Wait};
use std::io::Write;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}

fn class(address: &str) -> AddressClass {
    AddressClass::of(address.parse().unwrap())
}

fn allowing(upstream: &MockUpstream) -> egress::ClientBuilder {
    Egress::builder().allow_origin(upstream.url())
}

async fn redirecting_to(url: &str) -> MockUpstream {
    MockUpstream::with(ResponseTemplate::new(302).insert_header("location", url)).await
}

/// The guard's refusal, if any, from a client that cannot open a socket.
fn refusal(settings: egress::ClientBuilder, network: &Recorder, url: &str) -> Option<String> {
    let client = settings.network(network.clone()).build().unwrap();
    client.get(url).send().wait().unwrap_err().refusal().map(ToString::to_string)
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn classifies_the_special_ranges() {
    use AddressClass::*;
    let table = [
        (Loopback, "127.0.0.1 127.255.255.254 ::1 ::ffff:127.0.0.1"),
        (Wildcard, "0.0.0.0 ::"),
        (
            Private,
            "10.0.0.1 172.16.0.1 172.31.255.255 192.168.1.1 fc00::1 ::ffff:10.1.2.3 64:ff9b::a01:203 2002:a01:203::",
        ),
        (LinkLocal, "169.254.1.1 fe80::1"),
        (Metadata, "169.254.169.254 fd00:ec2::254 100.100.100.200 ::ffff:169.254.169.254"),
        (Shared, "100.64.0.9"),
        (Multicast, "224.0.0.1 ff02::1"),
        (Documentation, "192.0.2.1 198.51.100.1 203.0.113.1 2001:db8::1 3fff::1"),
        (Reserved, "198.18.0.7 240.0.0.1 255.255.255.255 100::1"),
        (Global, "1.1.1.1 172.15.255.255 172.32.0.0 100.128.0.0 2606:4700::1111 64:ff9b::101:101"),
    ];
    for (expected, addresses) in table {
        for address in addresses.split(' ') {
            assert_eq!(class(address), expected, "{address}");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 4_000, rng_seed: RngSeed::Fixed(8017), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_spelling_or_wrapping_makes_an_address_public(first in prop_oneof![Just(10u8), Just(127), Just(169), Just(172), Just(192), any::<u8>()], rest: [u8; 3]) {
        let v4 = Ipv4Addr::new(first, rest[0], rest[1], rest[2]);
        let is_public = AddressClass::of(v4.into()) == AddressClass::Global;
        let known = v4.is_private() || v4.is_loopback() || v4.is_link_local() || v4.is_multicast() || v4.is_documentation();
        prop_assert!(!(known && is_public));
        let (bits, [a, b, c, d]) = (u128::from(v4.to_bits()), v4.octets());
        let wrapped = [0xffff << 32 | bits, 0x0064_ff9b << 96 | bits, 0x2002 << 112 | bits << 80];
        let wrapped = wrapped.map(|bits| format!("[{}]", Ipv6Addr::from_bits(bits)));
        let spelled = [format!("{bits}"), format!("0x{bits:x}"), format!("0{a:o}.0x{b:x}.{c}.{d}."), format!("{a}.{}", bits & 0xff_ffff)];
        for host in wrapped.into_iter().chain(spelled) {
            let refused = refusal(Egress::builder(), &Recorder::new(), &format!("https://{host}/"));
            prop_assert_eq!(refused.is_none(), is_public, "{}", host);
            prop_assert!(refused.is_none_or(|why| why.contains("it is a")));
        }
    }
}

#[test]
fn an_allowed_range_is_narrow_and_never_opens_metadata() {
    let judge = |settings: &egress::ClientBuilder, address: &str| {
        let network = Recorder::new().name("site.test", &[address]);
        refusal(settings.clone(), &network, "https://site.test/")
    };
    let why = judge(&Egress::builder(), "198.18.0.7").unwrap();
    assert_has(&why, "allow-range");
    assert!(!why.contains("198.18"), "{why}");
    let narrow = Egress::builder().allow_range("198.18.0.0/15");
    assert!(judge(&narrow, "198.18.0.7").is_none() && judge(&narrow, "10.0.0.1").is_some());
    let wide = narrow.allow_range("0.0.0.0/0").allow_origin("https://site.test");
    assert!(judge(&wide, "169.254.169.254").is_some());
}

#[tokio::test]
async fn a_name_that_changes_its_answer_is_judged_again() {
    let network = Recorder::new().name("site.test", &["93.184.215.14"]);
    let client = Egress::builder().network(network.clone()).build().unwrap();
    assert!(client.get("https://site.test/").send().await.unwrap_err().refusal().is_none());
    let network = network.name("site.test", &["10.0.0.7"]);
    assert!(client.get("https://site.test/").send().await.unwrap_err().refusal().is_some());
    assert_eq!(network.attempts(), ["93.184.215.14:443".parse().unwrap()]);
}

#[tokio::test]
async fn a_redirect_is_judged_like_the_first_request() {
    let other = Tripwire::new().unwrap();
    for scheme in ["http", "https"] {
        let first = redirecting_to(&format!("{scheme}://{}/", other.address())).await;
        let error = allowing(&first).build().unwrap().get(&first.url()).send().await.unwrap_err();
        assert!(error.refusal().is_some(), "{error}");
    }
    assert_eq!(other.connections(), 0);
}

#[tokio::test]
async fn headers_stay_with_their_origin() {
    let other = MockUpstream::answering(200, json!({})).await;
    let first = redirecting_to(&other.url()).await;
    let client = allowing(&first).allow_origin(other.url()).build().unwrap();
    assert!(client.get(&first.url()).header("x-key", "k").send().await.unwrap().left_origin());
    assert_eq!(first.received().await[0].headers["x-key"], "k");
    assert!(!other.received().await[0].headers.contains_key("x-key"));
}

#[tokio::test]
async fn limits_count_decoded_bytes_and_the_whole_time() {
    let reply = ResponseTemplate::new(200).insert_header("content-encoding", "gzip");
    let bomb = MockUpstream::with(reply.set_body_bytes(gzip(&vec![0; 2 << 20]))).await;
    let fetch = async |client: egress::ClientBuilder, url: String| {
        client.build()?.get(&url).send().await?.bytes().await
    };
    assert_eq!(fetch(allowing(&bomb), bomb.url()).await.unwrap().len(), 2 << 20);
    let error = fetch(allowing(&bomb).max_bytes(1 << 20), bomb.url()).await.unwrap_err();
    assert!(matches!(error, egress::Error::TooLarge(_)), "{error}");

    let slow =
        MockUpstream::with(ResponseTemplate::new(200).set_delay(Duration::from_secs(60))).await;
    let error =
        fetch(allowing(&slow).timeout(Duration::from_millis(50)), slow.url()).await.unwrap_err();
    assert!(matches!(error, egress::Error::Timeout(_)), "{error}");
    let circle = redirecting_to("/").await;
    assert!(matches!(
        fetch(allowing(&circle), circle.url()).await,
        Err(egress::Error::Redirect(_))
    ));
}

#[tokio::test]
async fn a_compressed_body_is_decoded_whole_or_not_at_all() {
    let whole = gzip(b"one two");
    let cases = [
        ("gzip", [gzip(b"one "), gzip(b"two")].concat(), Some("one two")),
        ("GZIP", whole.clone(), Some("one two")),
        ("identity, x-gzip", whole.clone(), Some("one two")),
        ("gzip", Vec::new(), Some("")),
        ("utf-8", b"plain".into(), Some("plain")),
        ("gzip", whole[..whole.len() - 4].into(), None),
        ("gzip, gzip", gzip(&whole), None),
        ("br", whole, None),
    ];
    for (coding, body, expected) in cases {
        let reply = ResponseTemplate::new(200).insert_header("content-encoding", coding);
        let site = MockUpstream::with(reply.set_body_bytes(body)).await;
        let response = allowing(&site).build().unwrap().get(&site.url()).send().await.unwrap();
        assert_eq!(response.bytes().await.ok().as_deref(), expected.map(str::as_bytes), "{coding}");
    }
}

#[tokio::test]
async fn a_proxy_gets_the_password_from_its_url() {
    let proxy = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let direct = Tripwire::new().unwrap();
    let site = format!("https://{}", direct.address());
    let through = format!("http://ada:p%40ss@{}", proxy.local_addr().unwrap());
    let client = Egress::builder().allow_origin(&site).proxy(through).build().unwrap();
    let heard = async { head(&mut BufReader::new(proxy.accept().await.unwrap().0)).await };
    let (_, heard) = tokio::join!(client.get(&site).send(), heard);
    assert_has(&heard, "Basic YWRhOnBAc3M=");
    assert_eq!(direct.connections(), 0);
}

async fn head(stream: &mut BufReader<TcpStream>) -> String {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") && stream.read_line(&mut head).await.unwrap() > 0 {}
    head
}

/// What a server does with a request.
#[derive(Clone, Copy, Debug)]
enum Act {
    Answer,
    Stream,
    Refuse,
    Fail,
    GoAway,
    Close,
    FallSilent,
}

/// A server that meets each request with the next act, and a client that trusts it.
struct Scripted {
    client: Egress,
    url: Url,
    requests: Arc<AtomicUsize>,
}

impl Scripted {
    async fn start(is_http2: bool, acts: &'static [Act]) -> Self {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        let key = made.signing_key.serialize_der().try_into().unwrap();
        let provider = rustls::crypto::aws_lc_rs::default_provider().into();
        let tls = rustls::ServerConfig::builder_with_provider(provider);
        let tls = tls.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let mut tls = tls.with_single_cert(vec![made.cert.der().clone()], key).unwrap();
        tls.alpn_protocols = vec![b"h2".into()];
        let tls = tokio_rustls::TlsAcceptor::from(Arc::new(tls));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let scheme = if is_http2 { "https" } else { "http" };
        let url = format!("{scheme}://{}", listener.local_addr().unwrap());
        let requests = Arc::new(AtomicUsize::new(0));
        let counted = requests.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let counted = counted.clone();
                let next = move || acts[counted.fetch_add(1, SeqCst)];
                if is_http2 {
                    tokio::spawn(act_in_http2(tls.accept(stream), next));
                } else {
                    tokio::spawn(act_in_http1(BufReader::new(stream), next));
                }
            }
        });
        let client = Egress::builder().allow_origin(&url).add_ca(made.cert.pem()).build().unwrap();
        Self { client, url: url.parse().unwrap(), requests }
    }

    fn send(&self, method: Method) -> impl Future<Output = bool> + use<> {
        let body = if method == Method::POST { "a body" } else { "" };
        let request = self.client.request(method, self.url.clone()).body(body);
        async { request.timeout(Duration::from_mins(2)).send().await.is_ok() }
    }
}

async fn act_in_http1(mut stream: BufReader<TcpStream>, next: impl Fn() -> Act) {
    while !head(&mut stream).await.is_empty() && matches!(next(), Act::Answer) {
        stream.write_all(b"HTTP/1.1 204 No Content\r\n\r\n").await.unwrap();
    }
}

async fn act_in_http2(handshake: tokio_rustls::Accept<TcpStream>, next: impl Fn() -> Act) {
    const GOAWAY_BEFORE_ANY_STREAM: [u8; 17] = [0, 0, 8, 7, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];
    let mut stream = handshake.await.unwrap();
    let connection =
        h2::server::Builder::new().max_concurrent_streams(100).handshake::<_, &[u8]>(&mut stream);
    let (mut connection, mut streams) = (connection.await.unwrap(), Vec::new());
    while let Some(Ok((_, mut reply))) = connection.accept().await {
        match next() {
            Act::Answer => drop(reply.send_response(http::Response::new(()), true).unwrap()),
            Act::Stream => {
                streams.push(reply.send_response(http::Response::new(()), false).unwrap())
            }
            Act::Refuse => reply.send_reset(h2::Reason::REFUSED_STREAM),
            Act::Fail => reply.send_reset(h2::Reason::INTERNAL_ERROR),
            Act::Close => return,
            Act::FallSilent => std::future::pending().await,
            Act::GoAway => break,
        }
    }
    drop(connection);
    _ = stream.write_all(&GOAWAY_BEFORE_ANY_STREAM).await;
    _ = tokio::io::copy(&mut stream, &mut tokio::io::sink()).await;
}

#[tokio::test]
async fn a_request_is_resent_only_if_it_cannot_have_changed_anything() {
    use Act::*;
    let cases: [(bool, Method, &[Act], bool); 11] = [
        (true, Method::POST, &[GoAway, Answer], true),
        (true, Method::GET, &[GoAway, GoAway, Answer], true),
        (true, Method::DELETE, &[GoAway], false),
        (true, Method::DELETE, &[Refuse, Refuse, Answer], true),
        (true, Method::POST, &[Refuse, Refuse, Refuse], false),
        (true, Method::POST, &[Fail], false),
        (true, Method::POST, &[Close], false),
        (false, Method::GET, &[Close, Answer], true),
        (false, Method::GET, &[Close, Close], false),
        (false, Method::POST, &[Close], false),
        (false, Method::DELETE, &[Close], false),
    ];
    for (is_http2, method, acts, succeeds) in cases {
        let (server, case) = (Scripted::start(is_http2, acts).await, format!("{method} {acts:?}"));
        assert_eq!(server.send(method).await, succeeds, "{case}");
        assert_eq!(server.requests.load(SeqCst), acts.len(), "{case}");
    }
}

#[tokio::test]
async fn endless_streams_do_not_hold_up_other_requests_to_an_http2_host() {
    let (server, mut open) = (Scripted::start(true, &[Act::Stream; 250]).await, Vec::new());
    for _ in 0..250 {
        open.push(server.client.get(server.url.as_str()).send().await.unwrap());
    }
    assert_eq!(server.requests.load(SeqCst), open.len());
}

#[tokio::test]
async fn a_silent_http2_connection_is_given_up() {
    let server = Scripted::start(true, &[Act::FallSilent, Act::Answer]).await;
    let sending = tokio::spawn(server.send(Method::GET));
    while server.requests.load(SeqCst) == 0 {
        tokio::task::yield_now().await;
    }
    // Past the ping, and the wait for its answer.
    tokio::time::pause();
    tokio::time::sleep(Duration::from_secs(21)).await;
    tokio::time::resume();
    assert!(sending.await.unwrap());
}

#[tokio::test]
async fn a_stream_outlives_the_deadline_and_the_cap_until_it_falls_silent() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let settings =
        Egress::builder().allow_origin(&url).timeout(Duration::from_millis(1)).max_bytes(1);
    let request = settings.build().unwrap().get(&url).stream(Duration::from_mins(1));
    let serve = async {
        let mut socket = BufReader::new(listener.accept().await.unwrap().0);
        head(&mut socket).await;
        tokio::time::sleep(Duration::from_millis(20)).await;
        socket
            .write_all(b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n2\r\nab\r\n")
            .await
            .unwrap();
        socket
    };
    let (response, _open) = tokio::join!(request.send(), serve);
    let mut response = response.unwrap();
    assert_eq!(response.chunk().await.unwrap().unwrap(), "ab");
    tokio::time::pause();
    assert!(matches!(response.chunk().await, Err(egress::Error::Idle(_))));
}
