//! A second factor: six-digit codes from an authenticator, and recovery codes for when it is lost.

use std::{fmt::Write, time::Instant};

use pols_api::{Timestamp, TotpEnrolment, UserId};
use pols_store as store;
use pols_store::{Transaction, tokens};
use totp_rs::{Builder, Secret};

use crate::{
    Actor, Error, Result,
    authz::{operations::Operation, throttle::Attempt},
    identity::{logins::Accounts, users},
};

const RECOVERY_CODES: usize = 10;
/// The blank border that scanners need, in modules.
const QR_MARGIN: usize = 4;

impl Accounts {
    /// The secret to put into an authenticator. It stays the same until `enable_totp` makes it count.
    pub async fn begin_totp(&self, actor: &Actor) -> Result<TotpEnrolment> {
        self.authz.permit(actor, Operation::EnableTotp).await?;
        let mut tx = self.store.begin().await?;
        let user = users::load(&mut tx, &actor.user.id).await?;
        if user.has_totp() {
            return Err(Error::conflict(
                "Two-step login is already on. Turn it off first to change your authenticator.",
            ));
        }
        let secret = user.totp_secret(&self.store)?.unwrap_or_else(|| tokens::random::<20>().to_vec());
        store::users::set_totp_secret(&mut tx, &user.id, &secret).await?;
        tx.commit().await?;

        let secret = Secret::new(secret.into()).to_base32();
        let account: String = url::form_urlencoded::byte_serialize(user.email.as_bytes()).collect();
        let otpauth_url = format!("otpauth://totp/pols:{account}?secret={secret}&issuer=pols");
        let (qr_path, qr_size) = qr_code(&otpauth_url)?;
        Ok(TotpEnrolment { secret, otpauth_url, qr_path, qr_size })
    }

    /// Returns the recovery codes, which are never shown again.
    pub async fn enable_totp(&self, actor: &Actor, password: &str, code: &str) -> Result<Vec<String>> {
        let permit = self.authz.permit(actor, Operation::EnableTotp).await?;
        if self.confirm_password(actor, password).await?.has_totp() {
            return Err(Error::conflict("Two-step login is already on."));
        }
        let mut tx = self.store.begin().await?;
        self.use_code(&mut tx, &actor.user.id, code).await?;
        let codes = new_recovery_codes(&mut tx, &actor.user.id).await?;
        permit.commit(tx, "").await?;
        Ok(codes)
    }

    /// The earlier codes stop working.
    pub async fn renew_recovery_codes(&self, actor: &Actor, password: &str) -> Result<Vec<String>> {
        let permit = self.authz.permit(actor, Operation::RenewRecovery).await?;
        if !self.confirm_password(actor, password).await?.has_totp() {
            return Err(Error::conflict("Recovery codes go with two-step login. Turn that on first."));
        }
        let mut tx = self.store.begin().await?;
        let codes = new_recovery_codes(&mut tx, &actor.user.id).await?;
        permit.commit(tx, "").await?;
        Ok(codes)
    }

    pub async fn disable_totp(&self, actor: &Actor, password: &str) -> Result<()> {
        let permit = self.authz.permit(actor, Operation::DisableTotp).await?;
        self.confirm_password(actor, password).await?;
        let mut tx = self.store.begin().await?;
        store::users::remove_totp(&mut tx, &actor.user.id).await?;
        permit.commit(tx, "").await
    }

    /// Accepts a code from the authenticator or a recovery code, each only once.
    pub(super) async fn use_code(&self, tx: &mut Transaction, id: &UserId, code: &str) -> Result<()> {
        let attempt = Attempt::Confirmation { user: id.clone() };
        self.authz.throttle.count(&attempt, Instant::now())?;
        let (user, code) = (users::load(tx, id).await?, bare(code));
        if !store::users::use_recovery_code(tx, id, &code).await? {
            let step = user
                .totp_secret(&self.store)?
                .and_then(|secret| step_of(secret, &code, Timestamp::now()))
                .filter(|step| Some(*step) > user.totp_step);
            let step = step.ok_or_else(|| {
                Error::forbidden("That code is wrong or was already used. Wait for the next one, and check your device's clock.")
            })?;
            store::users::set_totp_step(tx, id, step).await?;
        }
        self.authz.throttle.refund(&attempt);
        Ok(())
    }
}

/// A code without the spaces and dashes that make it readable.
fn bare(code: &str) -> String {
    code.replace(|c: char| !c.is_ascii_alphanumeric(), "").to_ascii_lowercase()
}

/// The time step at which `code` is right, if that is within one step of `now`.
fn step_of(secret: Vec<u8>, code: &str, now: Timestamp) -> Option<i64> {
    let totp = Builder::new().with_secret(Secret::new(secret.into())).with_skew(1).build().ok()?;
    totp.check(code, now.since(0.into()).as_secs())?.try_into().ok()
}

async fn new_recovery_codes(tx: &mut Transaction, user: &UserId) -> Result<Vec<String>> {
    let new_code = |_| tokens::random::<10>().chunks(2).map(hex::encode).collect::<Vec<_>>().join("-");
    let codes: Vec<String> = (0..RECOVERY_CODES).map(new_code).collect();
    store::users::set_recovery_codes(tx, user, &codes.iter().map(|code| bare(code)).collect::<Vec<_>>())
        .await?;
    Ok(codes)
}

fn qr_code(text: &str) -> Result<(String, u32)> {
    let code = qrcode::QrCode::new(text).map_err(Error::internal)?;
    let (width, mut path) = (code.width(), String::new());
    for (at, _) in code.to_colors().iter().enumerate().filter(|(_, colour)| **colour == qrcode::Color::Dark) {
        let _ = write!(path, "M{} {}h1v1h-1z", at % width + QR_MARGIN, at / width + QR_MARGIN);
    }
    Ok((path, u32::try_from(width + 2 * QR_MARGIN).map_err(Error::internal)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first SHA-1 vector of RFC 6238, cut to six digits.
    #[test]
    fn a_code_holds_for_one_step_either_side_of_its_own() {
        let at = |seconds: i64| {
            step_of(b"12345678901234567890".to_vec(), &bare("287 082"), (seconds * 1000).into())
        };
        assert_eq!([at(29), at(59), at(89), at(90)], [Some(1), Some(1), Some(1), None]);
    }
}
