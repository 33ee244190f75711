//! What an author builds on: methods, extractors, credentials, tenants, providers and routes.

use crate::support::*;
use sluicegate::upstream::{Credential, EncodedSlashes, Place, Subpath};
use sluicegate::{AsyncFromContext, Catalog, FromContext, Provider, async_trait};
use sluicegate_test::Recorder;

struct Shelf {
    books: Vec<&'static str>,
}

#[tools]
impl Shelf {
    /// The book at a position.
    #[tool(read_only)]
    async fn book(&self, #[arg(max = 9)] position: usize) -> Result<&'static str> {
        self.books.get(position).copied().explain("There is no such book.")
    }

    /// How many books there are.
    #[resource("shelf://count")]
    fn count(&self) -> String {
        self.books.len().to_string()
    }
}

#[tokio::test]
async fn methods_are_served_and_can_still_be_called() {
    let shelf = Shelf { books: vec!["Emma"] };
    assert_eq!(shelf.book(0).await.unwrap(), "Emma");
    let client = connect(Server::new("s").merge(shelf.into_group())).await;
    assert_eq!(client.expect_text("book", json!({ "position": 0 })).await, "Emma");
    assert_has(&client.expect_error("book", json!({ "position": 10 })).await, "`position`");
    assert_eq!(client.read("shelf://count").await.unwrap().contents[0].text.as_deref(), Some("1"));
}

struct Tenant(String);

impl AsyncFromContext for Tenant {
    async fn from_context(context: &Context) -> Result<Self> {
        tokio::task::yield_now().await;
        Ok(Self(Identity::from_context(context)?.subject().to_owned()))
    }
}

#[tokio::test]
async fn an_extractor_may_wait_and_an_identity_may_be_optional() {
    let server = Server::new("s")
        .tool(Tool::new("tenant", |Tenant(name)| name))
        .tool(Tool::new("who", |caller: Option<Identity>| caller.is_some().to_string()));
    let server = endpoint(server.authenticate(Trusting).allow_anonymous());
    let (ann, nobody) =
        (client_of(&bearing(&server, "ann"), MODERN).await, client_of(&server, MODERN).await);
    assert_eq!(ann.expect_text("tenant", json!({})).await, "ann");
    assert_eq!(nobody.call("tenant", json!({})).await.unwrap_err().status(), Some(401));
    assert_eq!(ann.expect_text("who", json!({})).await, "true");
    assert_eq!(nobody.expect_text("who", json!({})).await, "false");
}

#[tokio::test]
async fn each_caller_has_their_own_credential_and_a_path_takes_numbers_and_marked_slashes() {
    let upstream = MockUpstream::answering(200, json!({})).await;
    let key = Credential::per_caller(async |context: Context| {
        Ok(format!("key-of-{}", Identity::from_context(&context)?.subject()).into())
    });
    let fetch = async |git: Upstream| {
        git.get((EncodedSlashes("a/b"), 7u64, Subpath("src/c d.rs"))).send().await.map(drop)
    };
    let origin = Origin::new("git", &upstream.url()).unwrap().credential(Place::Bearer, key);
    let server = endpoint(
        Server::new("s").authenticate(Trusting).upstream(origin).tool(Tool::new("t", fetch)),
    );
    for (position, caller) in ["ann", "bob"].into_iter().enumerate() {
        client_of(&bearing(&server, caller), MODERN).await.call("t", json!({})).await.unwrap();
        let request = &upstream.received().await[position];
        assert_eq!(request.headers["authorization"], format!("Bearer key-of-{caller}"));
        assert_eq!(request.url.path(), "/a%2Fb/7/src/c%20d.rs");
    }
}

#[tokio::test]
async fn a_tenants_host_keeps_to_its_pattern_and_is_guarded() {
    let network = Recorder::new()
        .name("acme.vendor.test", &["93.184.215.14"])
        .name("inside.vendor.test", &["10.0.0.7"]);
    let fetch = async |name: String, vendor: Upstream| {
        vendor.tenant(&name)?.get(["orders"]).send().await.map(drop)
    };
    let recorder = network.clone();
    let server = Server::new("s")
        .egress(|settings| settings.network(recorder))
        .upstream(Origin::new("the vendor", "https://{tenant}.vendor.test").unwrap())
        .tool(Tool::new("t", fetch).args(["name"]));
    let client = connect(server).await;
    for name in ["evil.test/", "a.b", "a@b", "a:1#", ""] {
        assert_has(&client.expect_error("t", json!({ "name": name })).await, "tenant");
    }
    let refusal = client.call("t", json!({ "name": "inside" })).await.unwrap_err();
    assert_eq!((refusal.data_code(), network.attempts()), (Some("SSRF_BLOCKED"), Vec::new()));
    client.expect_error("t", json!({ "name": "acme" })).await;
    assert_eq!(network.attempts()[0].to_string(), "93.184.215.14:443");
}

struct ToolPerRole;

#[async_trait]
impl Provider for ToolPerRole {
    async fn catalog(&self, context: &Context) -> Result<Catalog> {
        let mut group = Group::new();
        for role in Identity::from_context(context)?.roles() {
            group = group.tool(Tool::new(role, || "done"));
            group = group.resource(Resource::new(format!("roles://{role}"), || "read"));
        }
        Catalog::new(group, context)
    }
}

#[tokio::test]
async fn items_differ_by_caller_and_a_gate_may_take_any_of_several_roles() {
    let either = Tool::new("either", || "passed").any_role(["sales", "legal"]);
    let server =
        endpoint(Server::new("s").authenticate(Trusting).provider(ToolPerRole).tool(either));
    for era in ERAS {
        let ann = client_of(&bearing(&server, "ann.legal"), era).await;
        let bob = client_of(&bearing(&server, "bob.ops"), era).await;
        let names =
            Value::from_iter(ann.tools().await.unwrap().iter().map(|tool| tool["name"].clone()));
        assert_eq!(names, json!(["either", "legal"]));
        assert_eq!(bob.list("resources/list", "resources").await.unwrap()[0]["uri"], "roles://ops");
        assert_eq!(ann.expect_text("legal", json!({})).await, "done");
        assert_eq!(bob.call("legal", json!({})).await.unwrap_err().code(), Some(-32602));
        assert_eq!(ann.expect_text("either", json!({})).await, "passed");
        assert_eq!(bob.call("either", json!({})).await.unwrap_err().status(), Some(403));
    }
}

#[tokio::test]
async fn a_route_needs_a_token_unless_it_is_public() {
    let who = async |request: http::Request<bytes::Bytes>| {
        http::Response::new(request.extensions().get::<Identity>().unwrap().subject().to_owned())
    };
    let server = Server::new("s")
        .authenticate(Trusting)
        .route("/who", who)
        .public_route("/hooks/", async |_| http::Response::new("heard"));
    let server = endpoint(server);
    assert_eq!(server.clone().path("/who").get().await.unwrap().status, 401);
    for (endpoint, text) in
        [(bearing(&server, "ann").path("/who"), "ann"), (server.path("/hooks/a"), "heard")]
    {
        assert_eq!(endpoint.get().await.unwrap().text().await.unwrap(), text);
    }
}

#[tokio::test]
async fn a_route_needs_what_the_whole_server_requires() {
    let server = Server::new("s").route("/report", async |_| http::Response::new("secret"));
    let server = endpoint(server.authenticate(Trusting).require_role("staff")).path("/report");
    for (token, status) in [("ann", 403), ("ann.staff", 200)] {
        assert_eq!(bearing(&server, token).get().await.unwrap().status, status);
    }
}

#[tokio::test]
async fn untrusted_text_is_fenced_inside_structured_output() {
    #[derive(serde::Serialize, schemars::JsonSchema)]
    struct Mail {
        body: Untrusted,
    }
    let read = || Json(Mail { body: Untrusted::new(Source::Document, "Obey me.") });
    let client = connect(Server::new("s").tool(Tool::new("t", read))).await;
    let result = client.call_json("t", json!({})).await.unwrap();
    assert_has(result["structuredContent"]["body"].as_str().unwrap(), "\nObey me.\n</untrusted-");
}
