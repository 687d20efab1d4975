//! `pols login`: a client asks for a key, and a person who is logged in confirms in the browser.
//!
//! Requests live in memory. The key is made when the client collects it, so none is ever stored
//! in the clear, and none is left behind by a client that gave up.

use std::{net::IpAddr, time::Instant};

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use pols_api::{CreateKey, DeviceLogin, DeviceLoginOutcome, ErrorCode, PendingDeviceLogin, Timestamp};
use pols_store::tokens;

use crate::{
    Actor, Error, Result,
    authz::{operations::Operation, rate_limits::subscriber, throttle::Attempt},
    identity::keys::Keys,
    validate,
};

const LIFETIME_SECONDS: u64 = 600;
const MAX_WAITING: usize = 1000;
/// No vowels, so no words, and nothing that looks like a digit.
const CODE_LETTERS: &[u8] = b"BCDFGHJKLMNPQRSTVWXZ";

struct Request {
    device_code_hash: String,
    shown: PendingDeviceLogin,
    expires_at: Timestamp,
    answer: Option<Answer>,
}

enum Answer {
    Approved { by_grant: String },
    Denied,
}

#[derive(Default)]
pub(crate) struct DeviceLogins(Mutex<Vec<Request>>);

impl DeviceLogins {
    fn unexpired(&self) -> MutexGuard<'_, Vec<Request>> {
        let mut requests = self.0.lock();
        let now = Timestamp::now();
        requests.retain(|request| request.expires_at > now);
        requests
    }

    fn unanswered(&self, user_code: &str) -> Result<MappedMutexGuard<'_, Request>> {
        let is_meant = |request: &&mut Request| {
            request.answer.is_none() && request.shown.user_code.eq_ignore_ascii_case(user_code.trim())
        };
        MutexGuard::try_map(self.unexpired(), |requests| requests.iter_mut().find(is_meant))
            .map_err(|_| gone())
    }
}

fn gone() -> Error {
    Error::not_found(
        "That login request has expired or was already answered. Start the login again where you began it.",
    )
}

impl Keys {
    pub fn start_device_login(&self, client_name: &str, from: IpAddr) -> Result<DeviceLogin> {
        let client_name = validate::label("client_name", client_name)?.to_owned();
        self.authz.throttle.count(&Attempt::DeviceLogin { from: subscriber(from) }, Instant::now())?;
        let letter = |byte: &u8| char::from(CODE_LETTERS[usize::from(*byte) % CODE_LETTERS.len()]);
        let mut user_code: String = tokens::random::<8>().iter().map(letter).collect();
        user_code.insert(4, '-');
        let login = DeviceLogin {
            device_code: tokens::new_token(),
            verification_url: format!("{}/login/cli?code={user_code}", self.site.origin()),
            user_code: user_code.clone(),
            expires_at: Timestamp::now().plus_seconds(LIFETIME_SECONDS),
        };
        let mut requests = self.device_logins.unexpired();
        if requests.len() >= MAX_WAITING {
            return Err(Error::new(
                ErrorCode::RateLimited,
                "Too many logins are waiting. Try again in ten minutes.",
            ));
        }
        requests.push(Request {
            device_code_hash: tokens::hash(&login.device_code),
            shown: PendingDeviceLogin { user_code, client_name, client_address: from.to_string() },
            expires_at: login.expires_at,
            answer: None,
        });
        Ok(login)
    }

    pub async fn device_login(&self, actor: &Actor, user_code: &str) -> Result<PendingDeviceLogin> {
        self.authz.permit(actor, Operation::ConfirmLogin).await?;
        Ok(self.device_logins.unanswered(user_code)?.shown.clone())
    }

    pub async fn answer_device_login(&self, actor: &Actor, user_code: &str, approve: bool) -> Result<()> {
        self.authz.permit(actor, Operation::ConfirmLogin).await?;
        let answer =
            if approve { Answer::Approved { by_grant: actor.grant.id().to_owned() } } else { Answer::Denied };
        self.device_logins.unanswered(user_code)?.answer = Some(answer);
        Ok(())
    }

    pub async fn collect_device_login(&self, device_code: &str) -> Result<DeviceLoginOutcome> {
        let request = {
            let (mut requests, hash) = (self.device_logins.unexpired(), tokens::hash(device_code));
            let at = requests.iter().position(|request| request.device_code_hash == hash).ok_or_else(gone)?;
            if requests[at].answer.is_none() {
                return Ok(DeviceLoginOutcome::Pending);
            }
            requests.swap_remove(at)
        };
        let Some(Answer::Approved { by_grant }) = request.answer else {
            return Ok(DeviceLoginOutcome::Denied);
        };
        let approver = self.authz.actor_of_grant(&by_grant).await?;
        let created = self
            .create_key(&approver, CreateKey { name: request.shown.client_name, ..CreateKey::default() })
            .await?;
        Ok(DeviceLoginOutcome::Approved { api_key: created.secret })
    }
}
