//! The kubeconfig's `oidc` auth-provider. Renewing its ID token is left to kubectl: an issuer may
//! take each refresh token only once, so whoever spends one must also rewrite the kubeconfig.

use anyhow::{Context, ensure};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use kube::config::AuthProviderConfig;

const HOW_TO_RENEW: &str = "run `kubectl version` with the same kubeconfig and context, which saves a new one, or log in again";

pub fn id_token(provider: &AuthProviderConfig) -> anyhow::Result<&str> {
    ensure!(
        provider.name == "oidc",
        "the auth-provider {:?} is not supported, as in kubectl since 1.26; use your provider's exec plugin",
        provider.name
    );
    let token = (provider.config.get("id-token"))
        .with_context(|| format!("the oidc auth-provider has no id-token; {HOW_TO_RENEW}"))?;
    if let Some(expiry) = expiry(token) {
        ensure!(
            Timestamp::now() < expiry,
            "the oidc auth-provider's id-token expired at {expiry}; {HOW_TO_RENEW}"
        );
    }
    Ok(token)
}

fn expiry(token: &str) -> Option<Timestamp> {
    let payload = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?);
    let claims: serde_json::Value = serde_json::from_slice(&payload.ok()?).ok()?;
    Timestamp::from_second(claims["exp"].as_f64()? as i64).ok()
}
