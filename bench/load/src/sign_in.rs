//! Signs a user in to a server under test, and links their account with a pasted key.

use crate::Result;
use crate::upstream::KEY;
use http::{HeaderValue, Method};
use serde_json::Value;
use sluicegate_egress::Client;

/// The flags of a server whose provider is the upstream, and whose client is the load.
pub(crate) const FLAGS: &str = "--sign-in UPSTREAM --client-id bench --admit anyone \
    --authorization-endpoint UPSTREAM/authorize --token-endpoint UPSTREAM/token \
    --user-endpoint UPSTREAM/user --allow-client load=http://localhost/ \
    --state-dir target/bench-state --link-key --link-place header:x-key";

/// The example of RFC 7636, appendix B.
const VERIFIER: &str = "dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk";
const CHALLENGE: &str = "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM";

/// A new user each time.
pub(crate) async fn sign_in(port: u16) -> Result<User> {
    let origin = format!("http://127.0.0.1:{port}");
    let (client, mut cookies) = (Client::builder().allow_origin(&origin).build()?, String::new());
    // Gives where the reply redirects to, or else its body.
    let mut visit = async |path: &str, form: String| -> Result<String> {
        let method = if form.is_empty() { Method::GET } else { Method::POST };
        let request = client.request(method, format!("{origin}{path}").parse()?).no_redirects();
        let reply = request.header("cookie", &cookies).body(form).send().await?;
        for cookie in reply.headers().get_all("set-cookie") {
            cookies.extend(cookie.to_str()?.split_inclusive(';').next());
        }
        Ok(match reply.header("location") {
            Some(location) => location.to_owned(),
            None => String::from_utf8(reply.bytes().await?.into())?,
        })
    };
    let request = "response_type=code&client_id=load&code_challenge_method=S256&code_challenge=";
    let page = visit(&format!("/oauth/authorize?{request}{CHALLENGE}"), String::new()).await?;
    let approval = format!("decision=approve&request={}", after(&page, "value=\"")?);
    let to_provider = visit("/oauth/authorize", approval).await?;
    let callback = format!("/oauth/callback?code=any&state={}", after(&to_provider, "state=")?);
    let code = after(&visit(&callback, String::new()).await?, "code=")?;
    let form = format!("grant_type=authorization_code&client_id=load&code_verifier={VERIFIER}");
    let tokens: Value = visit("/oauth/token", format!("{form}&code={code}")).await?.parse()?;

    let token = after(&visit("/account/link/api", String::new()).await?, "value=\"")?;
    visit("/account/link/api", format!("token={token}&key={}", KEY.1)).await?;
    Ok(User { client, origin, tokens })
}

/// Someone who has signed in.
pub(crate) struct User {
    client: Client,
    origin: String,
    tokens: Value,
}

impl User {
    pub(crate) fn authorization(&self) -> Result<HeaderValue> {
        Ok(format!("Bearer {}", self.token("access_token")?).parse()?)
    }

    pub(crate) async fn refresh(&mut self) -> Result {
        let form = format!(
            "grant_type=refresh_token&client_id=load&refresh_token={}",
            self.token("refresh_token")?
        );
        let request =
            self.client.request(Method::POST, format!("{}/oauth/token", self.origin).parse()?);
        self.tokens = serde_json::from_slice(&request.body(form).send().await?.bytes().await?)?;
        self.authorization().map(drop)
    }

    fn token(&self, kind: &str) -> Result<&str> {
        Ok(self.tokens[kind].as_str().ok_or_else(|| format!("no {kind} in {}", self.tokens))?)
    }
}

/// The attribute's or parameter's value that follows `start`.
fn after(text: &str, start: &str) -> Result<String> {
    let (_, rest) = text.split_once(start).ok_or_else(|| format!("no {start} in {text}"))?;
    Ok(rest.split(['"', '&']).take(1).collect())
}
