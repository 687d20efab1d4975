//! The client of an OpenID Connect provider: the authorization code flow, with PKCE.

use std::time::Duration;

use openidconnect::{
    AuthType, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointMaybeSet, EndpointNotSet,
    EndpointSet, HttpRequest, HttpResponse, IssuerUrl, Nonce, OAuth2TokenResponse, PkceCodeChallenge,
    PkceCodeVerifier, RedirectUrl, Scope, TokenResponse,
    core::{
        CoreAuthenticationFlow, CoreClient, CoreClientAuthMethod, CoreProviderMetadata, CoreUserInfoClaims,
    },
};
use pols_api::{ErrorCode, SsoProvider, text::shortened};
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

const REPLY_WAIT: Duration = Duration::from_secs(15);
const MAX_REPLY_BYTES: usize = 1 << 20;

pub(super) struct Provider(
    CoreClient<
        EndpointSet,
        EndpointNotSet,
        EndpointNotSet,
        EndpointNotSet,
        EndpointMaybeSet,
        EndpointMaybeSet,
    >,
);

/// What must be remembered between sending a person to the provider and their return.
#[derive(Serialize, Deserialize)]
pub(super) struct RequestState {
    pub state: String,
    nonce: String,
    verifier: String,
}

pub(super) struct Claims {
    pub subject: String,
    pub email: Option<String>,
    pub name: Option<String>,
}

impl Provider {
    /// Reads the provider's endpoints and keys afresh, so that it can rotate them.
    pub async fn discover(
        settings: &SsoProvider,
        client_secret: String,
        redirect_url: String,
    ) -> Result<Self> {
        let issuer = IssuerUrl::new(settings.issuer.clone()).map_err(failed)?;
        let metadata = CoreProviderMetadata::discover_async(issuer, &fetch).await.map_err(failed)?;
        let secret = Some(client_secret).filter(|secret| !secret.is_empty()).map(ClientSecret::new);
        let methods = metadata.token_endpoint_auth_methods_supported();
        let takes_basic = methods.is_none_or(|all| all.contains(&CoreClientAuthMethod::ClientSecretBasic));
        let client =
            CoreClient::from_provider_metadata(metadata, ClientId::new(settings.client_id.clone()), secret)
                .set_auth_type(if takes_basic { AuthType::BasicAuth } else { AuthType::RequestBody });
        Ok(Self(client.set_redirect_uri(RedirectUrl::new(redirect_url).map_err(failed)?)))
    }

    pub fn authorization_url(&self) -> (String, RequestState) {
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let (url, state, nonce) = self
            .0
            .authorize_url(
                CoreAuthenticationFlow::AuthorizationCode,
                CsrfToken::new_random,
                Nonce::new_random,
            )
            .add_scopes(["email", "profile"].map(|scope| Scope::new(scope.into())))
            .set_pkce_challenge(challenge)
            .url();
        (
            url.into(),
            RequestState {
                state: state.into_secret(),
                nonce: nonce.secret().clone(),
                verifier: verifier.into_secret(),
            },
        )
    }

    pub async fn claims(&self, code: &str, proofs: RequestState) -> Result<Claims> {
        let exchange = self.0.exchange_code(AuthorizationCode::new(code.to_owned())).map_err(failed)?;
        let tokens = exchange
            .set_pkce_verifier(PkceCodeVerifier::new(proofs.verifier))
            .request_async(&fetch)
            .await
            .map_err(failed)?;
        let id_token =
            tokens.id_token().ok_or_else(|| failed(std::io::Error::other("it sent no ID token")))?;
        let verified =
            id_token.claims(&self.0.id_token_verifier(), &Nonce::new(proofs.nonce)).map_err(failed)?;
        let mut claims = Claims {
            subject: verified.subject().to_string(),
            email: verified.email().map(|email| email.to_string()),
            name: verified.name().and_then(|name| name.get(None)).map(|name| name.to_string()),
        };
        // A provider may keep these out of the ID token, and answer with them at its UserInfo endpoint.
        if claims.email.is_none()
            && let Ok(request) =
                self.0.user_info(tokens.access_token().clone(), Some(verified.subject().clone()))
        {
            let info: CoreUserInfoClaims = request.request_async(&fetch).await.map_err(failed)?;
            claims.email = info.email().map(|email| email.to_string());
            claims.name =
                info.name().and_then(|name| name.get(None)).map(|name| name.to_string()).or(claims.name);
        }
        Ok(claims)
    }
}

fn failed(error: impl std::error::Error) -> Error {
    let mut causes = vec![error.to_string()];
    causes.extend(std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string));
    let detail = format!(
        "Single sign-on failed: {}. The operator can check its issuer, client id and secret on the System page.",
        shortened(&causes.join(": "), 400)
    );
    Error::new(ErrorCode::Unavailable, detail)
}

async fn fetch(request: HttpRequest) -> std::io::Result<HttpResponse> {
    use std::io::Error;
    pols_gateway::install_crypto_provider();
    let client =
        reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).timeout(REPLY_WAIT).build();
    let mut reply = client
        .map_err(Error::other)?
        .execute(request.try_into().map_err(Error::other)?)
        .await
        .map_err(Error::other)?;
    let mut response = HttpResponse::new(Vec::new());
    (*response.status_mut(), *response.headers_mut()) = (reply.status(), reply.headers().clone());
    while let Some(chunk) = reply.chunk().await.map_err(Error::other)? {
        response.body_mut().extend_from_slice(&chunk);
        if response.body().len() > MAX_REPLY_BYTES {
            return Err(Error::other("its answer is too large"));
        }
    }
    Ok(response)
}
