use std::{path::PathBuf, process::Command, sync::Arc};

use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tempfile::TempDir;
use tokio_rustls::TlsAcceptor;

use crate::scratch_dir;

/// A certificate authority that nobody trusts, and its certificate for 127.0.0.1.
pub struct PrivateCa(TempDir);

impl PrivateCa {
    pub fn generate() -> Self {
        Self::for_names("IP:127.0.0.1")
    }

    /// With a certificate for other names, such as `DNS:a.test,DNS:b.test`.
    pub fn for_names(names: &str) -> Self {
        let folder = scratch_dir();
        for certificate in [
            "-subj /CN=ca -keyout ca.key -out ca.pem -addext basicConstraints=critical,CA:TRUE",
            &format!(
                "-subj /CN=server -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key \
                 -addext subjectAltName={names}"
            ),
        ] {
            let common = "req -config /dev/null -x509 -nodes -days 2 \
                -newkey ec -pkeyopt ec_paramgen_curve:P-256";
            let output = Command::new("openssl")
                .args(common.split(' ').chain(certificate.split(' ')))
                .current_dir(folder.path())
                .output()
                .expect("openssl is installed");
            let complaint = String::from_utf8_lossy(&output.stderr);
            assert!(output.status.success(), "openssl failed: {complaint}");
        }
        Self(folder)
    }

    /// One of `ca.pem`, `server.pem` and `server.key`.
    pub fn file(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn acceptor(&self) -> TlsAcceptor {
        let certificate = CertificateDer::from_pem_file(self.file("server.pem")).unwrap();
        let key = PrivateKeyDer::from_pem_file(self.file("server.key")).unwrap();
        let provider = rustls::crypto::aws_lc_rs::default_provider();
        let builder = ServerConfig::builder_with_provider(provider.into());
        let builder = builder
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth();
        Arc::new(builder.with_single_cert(vec![certificate], key).unwrap()).into()
    }
}
