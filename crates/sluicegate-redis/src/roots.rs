//! The certificate authorities that a `rediss://` server is checked against.

use base64::prelude::{BASE64_STANDARD, Engine};
use redis::TlsCertificates;
use rustls::RootCertStore;

/// The redis crate takes only PEM, and then trusts nothing else.
pub(crate) fn with_the_systems(mut pem: Vec<u8>) -> TlsCertificates {
    for root in rustls_native_certs::load_native_certs().certs {
        // One that rustls cannot use would spoil the rest.
        if RootCertStore::empty().add(root.clone()).is_ok() {
            let encoded = BASE64_STANDARD.encode(root);
            pem.extend(
                format!("\n-----BEGIN CERTIFICATE-----\n{encoded}\n-----END CERTIFICATE-----\n")
                    .bytes(),
            );
        }
    }
    TlsCertificates { client_tls: None, root_cert: Some(pem) }
}
