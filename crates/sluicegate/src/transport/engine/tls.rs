//! TLS for the hyper engine.

use super::hyper::Hyper;
use crate::error::{Explain, Result};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use std::sync::Arc;

impl Hyper {
    /// Serves HTTPS with a certificate chain and its private key, each the contents of a PEM file.
    ///
    /// # Errors
    ///
    /// If either is not PEM, the key is encrypted, or the key does not match the certificate.
    pub fn tls(chain: &[u8], key: &[u8]) -> Result<Self> {
        // Some editors save a byte-order mark, which would hide the first PEM header.
        let [chain, key] =
            [chain, key].map(|pem| pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem));
        let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(chain).collect();
        let chain = chain
            .ok()
            .filter(|chain| !chain.is_empty())
            .explain("the TLS certificate is not in PEM form, as UTF-8 text with no indent")?;
        let key = PrivateKeyDer::from_pem_slice(key).ok().explain(
            "the TLS key is not an unencrypted key in PEM form, as UTF-8 text with no indent",
        )?;
        let mut config = rustls::ServerConfig::builder_with_provider(Arc::new(
            rustls::crypto::aws_lc_rs::default_provider(),
        ))
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key)
        .explain("the TLS key does not fit the certificate")?;
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(Self { tls: Some(Arc::new(config).into()) })
    }
}
