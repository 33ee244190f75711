//! Changing a running server, and who hears of it.

use crate::support::*;
use sluicegate::Method;
use sluicegate::store::MemoryStore;

fn app() -> Group {
    let page = Resource::new("ui://board", || "<p>").mime_type("text/html;profile=mcp-app");
    Group::new().resource(page).tool(Tool::new("board", || "shown").ui("ui://board"))
}

#[tokio::test]
async fn removing_an_apps_page_breaks_no_later_change() {
    let mut server = Server::new("s").merge(app());
    let (handle, client) = (server.handle(), connect(server).await);
    assert!(handle.remove_resource("ui://board"));
    handle.add(Group::new().tool(Tool::new("later", || "added"))).unwrap();
    assert_eq!(client.expect_text("later", json!({})).await, "added");
}

#[tokio::test]
async fn a_method_can_be_replaced() {
    let version = |number: u8| Method::new("acme/version", move || json!({ "number": number }));
    let mut server = Server::new("s").method(version(1));
    let (handle, client) = (server.handle(), connect(server).await);
    handle.replace(&["acme/version"], Group::new().method(version(2))).unwrap();
    assert_eq!(client.request("acme/version", json!({})).await.unwrap()["number"], 2);
}

#[tokio::test]
async fn tasks_and_apps_that_come_late_are_advertised() {
    let mut server = Server::new("s");
    let (handle, server) = (server.handle(), endpoint(server));
    handle.add(app().tool(Tool::new("work", || "worked").task())).unwrap();
    let client = client_of(&server, MODERN).await;
    let extensions = client.greeting()["capabilities"]["extensions"].as_object().unwrap();
    assert_eq!(
        Vec::from_iter(extensions.keys()),
        ["io.modelcontextprotocol/tasks", "io.modelcontextprotocol/ui"]
    );
}

#[tokio::test]
async fn a_change_from_a_plain_thread_reaches_another_replica() {
    let store = MemoryStore::default();
    let [(handle, _one), (_, other)] = [(); 2].map(|()| {
        let mut server = Server::new("s").store(store.clone());
        (server.handle(), endpoint(server))
    });
    let client = client_of(&other, MODERN).await;
    let mut changes = client.subscribe(&[]).await.unwrap();
    std::thread::spawn(move || handle.add(app()).unwrap()).join().unwrap();
    assert_eq!(changes.next().await.unwrap()["method"], "notifications/tools/list_changed");
}

#[tokio::test]
async fn only_a_caller_who_may_read_a_resource_can_watch_it() {
    let desk = Resource::new("desk://{tenant}/inbox", |tenant: String, caller: Identity| {
        if caller.subject() == tenant { Ok("mail") } else { Err(Rejection::forbidden("the desk")) }
    });
    let mut server = Server::new("s").authenticate(Trusting).resource(desk.args(["tenant"]));
    let (handle, server) = (server.handle(), endpoint(server));
    for era in ERAS {
        let client = client_of(&bearing(&server, "ann"), era).await;
        assert_eq!(
            client.subscribe(&["desk://bob/inbox"]).await.err().unwrap().status(),
            Some(403)
        );
        let mut changes = client.subscribe(&["desk://ann/inbox"]).await.unwrap();
        for uri in ["desk://bob/inbox", "desk://ann/inbox"] {
            handle.resource_updated(uri).await.unwrap();
        }
        assert_eq!(changes.next().await.unwrap()["params"]["uri"], "desk://ann/inbox");
    }
}
