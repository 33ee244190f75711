//! Which URLs and addresses may be reached. Pure functions: nothing here touches the network.

use crate::address::{AddressClass, literal, unwrapped};
use ipnet::IpNet;
use std::fmt;
use std::net::IpAddr;
use url::{Position, Url};

/// Where a client may connect: `https` on the public internet, plus what an operator names.
#[derive(Clone, Debug, Default)]
pub(crate) struct Policy {
    /// Each as a URL writes it, up to its path.
    origins: Vec<String>,
    ranges: Vec<IpNet>,
}

impl Policy {
    pub(crate) fn allow_origin(&mut self, origin: &str) -> Result<(), String> {
        let invalid = |why: &str| format!("the allowed origin {why}");
        let url = Url::parse(origin).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| invalid("must be a URL such as https://host:8443"))?;
        if has_userinfo(&url) {
            return Err(invalid("must not hold a user name or password"));
        }
        if literal(&url).map(AddressClass::of) == Some(AddressClass::Metadata) {
            return Err(invalid("is a cloud metadata address, which nothing can allow"));
        }
        self.origins.push(url[..Position::BeforePath].to_owned());
        Ok(())
    }

    pub(crate) fn allow_range(&mut self, range: &str) -> Result<(), String> {
        let parsed = range.parse().or_else(|_| range.parse::<IpAddr>().map(IpNet::from));
        self.ranges.push(
            parsed.map_err(|_| format!("{range:?} is not an address range such as 10.2.0.0/16"))?,
        );
        Ok(())
    }

    /// Judges what the URL itself shows: its scheme, userinfo and any literal address.
    pub(crate) fn check_url(&self, url: &Url) -> Result<(), Refusal> {
        if has_userinfo(url) {
            return Err(Refusal::new(url, Cause::Userinfo));
        }
        if url.scheme() != "https" && !self.names(url) {
            return Err(Refusal::new(url, Cause::Scheme));
        }
        literal(url).map_or(Ok(()), |address| self.check_address(url, address))
    }

    /// Judges an address that would be dialled for `url`.
    pub(crate) fn check_address(&self, url: &Url, address: IpAddr) -> Result<(), Refusal> {
        let in_range = |range: &IpNet| range.contains(&unwrapped(address));
        match AddressClass::of(address) {
            AddressClass::Global => Ok(()),
            AddressClass::Metadata => Err(Refusal::new(url, Cause::Address(address))),
            _ if self.names(url) || self.ranges.iter().any(in_range) => Ok(()),
            _ => Err(Refusal::new(url, Cause::Address(address))),
        }
    }

    /// Refuses a URL that the operator has not named, by its origin or its literal address.
    pub(crate) fn check_named(&self, url: &Url) -> Result<(), Refusal> {
        let in_range =
            |address| self.ranges.iter().any(|range| range.contains(&unwrapped(address)));
        if self.names(url) || literal(url).is_some_and(in_range) {
            return Ok(());
        }
        Err(Refusal::new(url, Cause::Unnamed))
    }

    /// The URL's origin, if the operator has named it.
    pub(crate) fn named_origin(&self, url: &Url) -> Option<&str> {
        self.origins
            .iter()
            .map(String::as_str)
            .find(|&origin| origin == &url[..Position::BeforePath])
    }

    fn names(&self, url: &Url) -> bool {
        self.named_origin(url).is_some()
    }
}

fn has_userinfo(url: &Url) -> bool {
    !url.username().is_empty() || url.password().is_some()
}

/// Why a request was not sent. Its `Display` is fit for a model: it names the cause and the
/// setting that allows it, but never what a name resolved to.
#[derive(Clone, Debug)]
pub struct Refusal {
    scheme: String,
    origin: String,
    host_is_name: bool,
    cause: Cause,
}

#[derive(Clone, Copy, Debug)]
enum Cause {
    Userinfo,
    Scheme,
    Unnamed,
    Address(IpAddr),
}

impl Refusal {
    fn new(url: &Url, cause: Cause) -> Self {
        let (scheme, origin) = (url.scheme().to_owned(), url.origin().ascii_serialization());
        Self { scheme, origin, host_is_name: literal(url).is_none(), cause }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const WAY_OUT: &str =
            "An operator can permit it with the allow-origin or allow-range setting";
        let Self { scheme, origin, .. } = self;
        match self.cause {
            Cause::Userinfo => write!(f, "refused a URL that holds a user name or password"),
            Cause::Scheme if scheme == "http" => write!(
                f,
                "refused {origin}: plain http is not allowed, only https. \
                 An operator can permit it with the allow-origin setting"
            ),
            Cause::Scheme => write!(f, "refused the {scheme} scheme: only https is allowed"),
            Cause::Unnamed => write!(
                f,
                "refused {origin}: only named origins are allowed. \
                 An operator can permit it with the allow-origin or fetch setting"
            ),
            Cause::Address(_) if self.host_is_name => write!(
                f,
                "refused {origin}: the name resolves to a private or otherwise non-public address. \
                 {WAY_OUT}"
            ),
            Cause::Address(address) => match AddressClass::of(address) {
                class @ AddressClass::Metadata => {
                    write!(f, "refused {origin}: it is a {class} address, which no setting allows")
                }
                class => write!(f, "refused {origin}: it is a {class} address. {WAY_OUT}"),
            },
        }
    }
}

impl std::error::Error for Refusal {}
