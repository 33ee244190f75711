//! What an IP address is for, after the IANA special-purpose address registries.

use ipnet::IpNet;
use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::LazyLock;
use url::{Host, Url};

/// What an address is for. Only [`Global`](Self::Global) is allowed by default.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AddressClass {
    /// Routable on the public internet.
    Global,
    /// A cloud provider's instance metadata or credential service. Nothing can allow it.
    Metadata,
    /// This machine.
    Loopback,
    /// `0.0.0.0/8` and `::`, which most systems treat as this machine.
    Wildcard,
    /// RFC 1918, unique-local and site-local ranges.
    Private,
    /// Valid on one link only.
    LinkLocal,
    /// Carrier-grade NAT, also used by VPNs.
    Shared,
    /// A group of hosts.
    Multicast,
    /// Set aside for examples.
    Documentation,
    /// Any other range that does not hold ordinary public hosts.
    Reserved,
}

/// The first match wins, so narrow ranges come before the wider ones that hold them.
///
/// The protocol-assignment blocks hold a few anycast addresses that IANA calls globally
/// reachable. They lead to the nearest network equipment, so they stay refused.
const RANGES: &[(AddressClass, &[&str])] = &[
    (
        AddressClass::Metadata,
        &[
            "169.254.169.0/24",    // AWS, Azure, Google and most others
            "169.254.170.0/24",    // AWS container and pod credentials
            "169.254.0.23/32",     // Tencent
            "169.254.42.42/32",    // Scaleway
            "100.100.100.200/32",  // Alibaba
            "168.63.129.16/32",    // Azure's host agent, which has a public address
            "192.0.0.192/32",      // Oracle
            "fd00:ec2::/64",       // AWS
            "fd20:ce::254/128",    // Google
            "fd00:42::42/128",     // Scaleway
            "fe80::a9fe:a9fe/128", // OpenStack
        ],
    ),
    (AddressClass::Loopback, &["127.0.0.0/8", "::1/128"]),
    (AddressClass::Wildcard, &["0.0.0.0/8", "::/128"]),
    (
        AddressClass::Private,
        &["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7", "fec0::/10"],
    ),
    (AddressClass::LinkLocal, &["169.254.0.0/16", "fe80::/10"]),
    (AddressClass::Shared, &["100.64.0.0/10"]),
    (AddressClass::Multicast, &["224.0.0.0/4", "ff00::/8"]),
    (
        AddressClass::Documentation,
        &["192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24", "2001:db8::/32", "3fff::/20"],
    ),
    (
        AddressClass::Reserved,
        &["192.0.0.0/24", "192.88.99.0/24", "198.18.0.0/15", "240.0.0.0/4", "2001::/23"],
    ),
    (AddressClass::Global, &["0.0.0.0/0", "2000::/3"]),
];

static TABLE: LazyLock<Vec<(IpNet, AddressClass)>> = LazyLock::new(|| {
    let parse = |range: &str| range.parse().expect("the table holds valid ranges");
    RANGES
        .iter()
        .flat_map(|&(class, ranges)| ranges.iter().map(move |range| (parse(range), class)))
        .collect()
});

impl AddressClass {
    /// Whether a URL's host is `localhost` or a loopback address. Nothing is resolved.
    pub fn is_this_machine(url: &Url) -> bool {
        url.host_str() == Some("localhost") || literal(url).map(Self::of) == Some(Self::Loopback)
    }

    /// Classifies an address. IPv4 carried inside IPv6 is judged as the IPv4 address.
    pub fn of(address: IpAddr) -> Self {
        if local_nat64_targets(address).any(|target| Self::of(target) == Self::Metadata) {
            return Self::Metadata;
        }
        let address = unwrapped(address);
        let found = TABLE.iter().find(|(range, _)| range.contains(&address));
        found.map_or(Self::Reserved, |&(_, class)| class)
    }
}

/// The URL's host, if that is an address and not a name.
pub(crate) fn literal(url: &Url) -> Option<IpAddr> {
    match url.host()? {
        Host::Ipv4(address) => Some(address.into()),
        Host::Ipv6(address) => Some(address.into()),
        Host::Domain(_) => None,
    }
}

/// The IPv4 addresses that one in the local-use NAT64 range, `64:ff9b:1::/48`, may lead to.
/// Each network picks its own prefix length, so every layout of RFC 6052 counts.
fn local_nat64_targets(address: IpAddr) -> impl Iterator<Item = IpAddr> {
    const LAYOUTS: [[usize; 4]; 4] =
        [[6, 7, 9, 10], [7, 9, 10, 11], [9, 10, 11, 12], [12, 13, 14, 15]];
    let octets = match address {
        IpAddr::V6(v6) if v6.segments()[..3] == [0x64, 0xff9b, 1] => Some(v6.octets()),
        _ => None,
    };
    octets.into_iter().flat_map(|octets| LAYOUTS.map(|layout| layout.map(|at| octets[at]).into()))
}

/// The IPv4 address that an IPv6 one leads to, or else the address itself.
pub(crate) fn unwrapped(address: IpAddr) -> IpAddr {
    let IpAddr::V6(v6) = address else { return address };
    let v4 = |high: u16, low: u16| Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low));
    match v6.segments() {
        _ if v6 == Ipv6Addr::UNSPECIFIED || v6 == Ipv6Addr::LOCALHOST => address,
        [0, 0, 0, 0, 0, 0 | 0xffff, high, low] // compatible, mapped
        | [0, 0, 0, 0, 0xffff, 0, high, low] // translated
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low] // NAT64
        | [0x2002, high, low, ..] => v4(high, low).into(), // 6to4
        _ => address,
    }
}

impl fmt::Display for AddressClass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Global => "public",
            Self::Metadata => "cloud metadata",
            Self::Loopback => "loopback",
            Self::Wildcard => "wildcard",
            Self::Private => "private",
            Self::LinkLocal => "link-local",
            Self::Shared => "shared (carrier-grade NAT)",
            Self::Multicast => "multicast",
            Self::Documentation => "documentation",
            Self::Reserved => "reserved",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::AddressClass;

    #[test]
    fn the_local_use_nat64_range_is_never_public_and_cannot_hide_a_metadata_address() {
        let class = |address: &str| AddressClass::of(address.parse().expect("an address"));
        assert_eq!(class("64:ff9b:1::808:808"), AddressClass::Reserved);
        for hidden in [
            "64:ff9b:1:a9fe:a9:fe00::",
            "64:ff9b:1:a9:fe:a9fe::",
            "64:ff9b:1:0:a9:fea9:fe00:0",
            "64:ff9b:1::a9fe:a9fe",
        ] {
            assert_eq!(class(hidden), AddressClass::Metadata, "{hidden}");
        }
    }
}
