//! As much of a browser as these pages need: cookies, redirects and forms.

use sluicegate::egress::Url;
use sluicegate::http::{HeaderMap, Method};
use sluicegate_test::Endpoint;
use std::collections::BTreeMap;

/// Where the test's client waits. Nothing listens there, so the browser stops before it.
pub(crate) const CALLBACK: &str = "http://localhost:7/callback";

#[derive(Clone, Default)]
pub(crate) struct Browser {
    pub(crate) cookies: BTreeMap<String, String>,
    pub(crate) headers: Vec<(&'static str, &'static str)>,
}

#[derive(Clone, Debug)]
pub(crate) struct Page {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) text: String,
}

impl Page {
    pub(crate) fn location(&self) -> Url {
        let location = self.headers.get("location").unwrap_or_else(|| panic!("{self:?}"));
        location.to_str().unwrap().parse().unwrap()
    }

    /// A parameter of the URL that it redirects to.
    pub(crate) fn answer(&self, name: &str) -> Option<String> {
        self.location().query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into())
    }

    /// The value of the first field or button with this name.
    pub(crate) fn field(&self, name: &str) -> &str {
        self.between(&format!("name=\"{name}\" value=\""))
    }

    fn between(&self, start: &str) -> &str {
        let (_, rest) = self.text.split_once(start).unwrap_or_else(|| panic!("{self:?}"));
        rest.split('"').next().unwrap()
    }

    #[track_caller]
    pub(crate) fn expect(&self, status: u16, text: &str) {
        assert!(self.status == status && self.text.contains(text), "{self:?}");
    }
}

impl Browser {
    /// The scripted issuer takes this cookie as its session.
    pub(crate) fn of(user: &str) -> Self {
        Self { cookies: [("user".into(), user.into())].into(), headers: Vec::new() }
    }

    pub(crate) async fn send(&mut self, url: &str, form: Option<&[(&str, &str)]>) -> Page {
        let url: Url = url.parse().unwrap();
        assert_eq!(url.host_str(), Some("127.0.0.1"));
        let client =
            sluicegate::egress::Client::builder().allow_origin(url.as_str()).build().unwrap();
        let cookies =
            Vec::from_iter(self.cookies.iter().map(|(name, value)| format!("{name}={value}")));
        let method = if form.is_some() { Method::POST } else { Method::GET };
        let mut request =
            client.request(method, url).no_redirects().header("cookie", cookies.join("; "));
        for (name, value) in &self.headers {
            request = request.header(*name, *value);
        }
        let response = request.body(encode(form.unwrap_or_default())).send().await.unwrap();
        for cookie in response.headers().get_all("set-cookie") {
            let pair = cookie.to_str().unwrap().split(';').next().unwrap();
            match pair.split_once('=').unwrap() {
                (name, "") => self.cookies.remove(name),
                (name, value) => self.cookies.insert(name.into(), value.into()),
            };
        }
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Page {
            status,
            headers,
            text: String::from_utf8(response.bytes().await.unwrap().into()).unwrap(),
        }
    }

    /// Follows redirects among the test's own servers.
    pub(crate) async fn follow(&mut self, mut page: Page) -> Page {
        while page.status == 303 && page.location().host_str() == Some("127.0.0.1") {
            page = self.send(page.location().as_str(), None).await;
        }
        page
    }

    pub(crate) async fn open(&mut self, url: &str) -> Page {
        let page = self.send(url, None).await;
        self.follow(page).await
    }

    /// Sends the page's form with its hidden field and these, and follows no redirect.
    pub(crate) async fn post(&mut self, page: &Page, fields: &[(&str, &str)]) -> Page {
        let hidden = page.between("type=\"hidden\" name=\"");
        let fields = [&[(hidden, page.field(hidden))], fields].concat();
        self.send(page.between("action=\""), Some(&fields)).await
    }

    pub(crate) async fn submit(&mut self, page: &Page, fields: &[(&str, &str)]) -> Page {
        let page = self.post(page, fields).await;
        self.follow(page).await
    }
}

pub(crate) fn encode(pairs: &[(&str, &str)]) -> String {
    form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
}

/// The status and the JSON of a POST.
pub(crate) async fn post(url: &str, body: String) -> (u16, serde_json::Value) {
    let mut reply = Endpoint::new(url).unwrap().post(body).await.unwrap();
    (reply.status, reply.text().await.unwrap().parse().unwrap())
}
