//! Trust and identity for both protocols, read from the files that the settings name.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::WantsClientCert;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, ConfigBuilder, RootCertStore};

#[derive(Clone, Debug, Default)]
pub struct TlsFiles {
    /// Replaces the system's roots.
    pub authority: Option<PathBuf>,
    /// The certificate chain and the key.
    pub client: Option<(PathBuf, PathBuf)>,
}

impl TlsFiles {
    /// Reads the files anew, so that rotated ones take effect.
    pub fn load(&self) -> Result<ClientConfig, String> {
        let roots = match &self.authority {
            Some(path) => authority(path)?,
            None => {
                let mut roots = RootCertStore::empty();
                roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
                roots
            }
        };
        let builder = trusting(roots)?;
        match &self.client {
            None => Ok(builder.with_no_client_auth()),
            Some((chain, key)) => (builder.with_client_auth_cert(certificates(chain)?, private_key(key)?))
                .map_err(|error| format!("{} is not a usable key for {}: {error}", key.display(), chain.display())),
        }
    }

    /// For a connector that needs a configuration but will only speak plain text.
    pub fn unused() -> Result<ClientConfig, String> {
        Ok(trusting(RootCertStore::empty())?.with_no_client_auth())
    }
}

#[allow(deprecated, reason = "ring is the provider that kube uses, and one is enough")]
fn trusting(roots: RootCertStore) -> Result<ConfigBuilder<ClientConfig, WantsClientCert>, String> {
    let builder = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
    Ok(builder.with_safe_default_protocol_versions().map_err(|error| error.to_string())?.with_root_certificates(roots))
}

pub fn authority(path: &Path) -> Result<RootCertStore, String> {
    let mut roots = RootCertStore::empty();
    match roots.add_parsable_certificates(certificates(path)?) {
        (0, _) => Err(format!("{} holds no usable certificate", shown(path))),
        _ => Ok(roots),
    }
}

pub fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(found) if found.is_empty() => Err(format!("{} holds no PEM certificate", shown(path))),
        outcome => outcome.map_err(|error| format!("{} cannot be read as PEM certificates: {error}", shown(path))),
    }
}

pub fn private_key(path: &Path) -> Result<PrivateKeyDer<'static>, String> {
    PrivateKeyDer::from_pem_file(path).map_err(|error| match error {
        rustls::pki_types::pem::Error::Io(error) => format!("{} cannot be read: {error}", shown(path)),
        _ => format!("{} holds no unencrypted PEM private key", shown(path)),
    })
}

/// People paste the key itself where its path belongs.
fn shown(path: &Path) -> String {
    let text = path.display().to_string();
    if text.contains("-----") || text.len() > 200 { "the value, which must be a file's path,".into() } else { text }
}
