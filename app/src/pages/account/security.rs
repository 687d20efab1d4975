//! The ways to log in: password, two-step login and single sign-on.

use leptos::{prelude::*, server_fn::ServerFn};
use pols_api::{Security, TotpEnrolment};

#[cfg(feature = "ssr")]
use super::CURRENT;
use super::{Account, current_password};
#[cfg(feature = "ssr")]
use crate::server;
use crate::{error::Error, format, pages::entry::new_password_field, paths, ui::*};

const ENROL: &str = "enrol";
const RENEW: &str = "renew-codes";

#[server(prefix = "/fn", endpoint = "change_password")]
async fn change_password(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, fields| async move {
        control.accounts.change_password(&actor, fields.text(CURRENT), fields.text("password")).await?;
        Ok(Done::saying("Your new password is set, and your other logins have ended."))
    })
    .await
}

#[server(prefix = "/fn", endpoint = "enable_totp")]
async fn enable_totp(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, fields| async move {
        let codes =
            control.accounts.enable_totp(&actor, fields.text(CURRENT), fields.text("hidden_code")).await?;
        Ok(Done { value: Some(codes.join("\n")), ..Done::going_to(paths::ACCOUNT) })
    })
    .await
}

#[server(prefix = "/fn", endpoint = "renew_recovery_codes")]
async fn renew_recovery_codes(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, fields| async move {
        Ok(Done::with_value(
            control.accounts.renew_recovery_codes(&actor, fields.text(CURRENT)).await?.join("\n"),
        ))
    })
    .await
}

#[server(prefix = "/fn", endpoint = "disable_totp")]
async fn disable_totp(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, fields| async move {
        control.accounts.disable_totp(&actor, fields.text(CURRENT)).await?;
        Ok(Done::saying("Two-step login is off."))
    })
    .await
}

#[server(prefix = "/fn", endpoint = "link_sso")]
async fn link_sso(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, fields| async move {
        let (provider, flow) = control.accounts.begin_sso_link(&actor, fields.text(CURRENT)).await?;
        server::add_header(http::header::SET_COOKIE, &server::cookies::sso(control.site(), &flow));
        Ok(Done::leaving_for(provider))
    })
    .await
}

#[server(prefix = "/fn", endpoint = "unlink_sso")]
async fn unlink_sso(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, fields| async move {
        control.accounts.unlink_sso(&actor, fields.text(CURRENT)).await?;
        Ok(Done::saying("Unlinked."))
    })
    .await
}

pub(super) fn card(data: ReadSignal<Account>) -> AnyView {
    let just_made = has_flash(ENROL).and_then(|result| result.ok()?.value).or(dialog_value(RENEW));
    let codes = RwSignal::new(just_made);
    let made = Callback::new(move |done: Done| codes.set(done.value));
    let state = move || {
        let Security { has_password, has_totp, sso_linked, sso_name, .. } = &data.read().security;
        format!("{has_password} {has_totp} {sso_linked} {}", sso_name.as_deref().unwrap_or_default())
    };
    let rows = move || (password(data), two_step(data, made), single_sign_on(data)).into_any();
    let enrolling =
        move || data.read().enrolment.clone().map(|enrolment| enrol(data, enrolment, made)).into_any();
    view! {
        <Card title="Logging in">
            <ul>{keyed(state, rows)}</ul>
            {when(move || data.read().enrolment.is_some(), enrolling)}
            {move || codes.get().filter(|_| data.read().security.has_totp).map(recovery_codes)}
        </Card>
    }
    .into_any()
}

fn password(data: ReadSignal<Account>) -> AnyView {
    let (detail, text) = if data.read().security.has_password {
        ("Changing it ends your other logins.", "Change password")
    } else {
        ("You have none, and log in by single sign-on.", "Set a password")
    };
    view! {
        <Item symbol=icon("icon-[rectangle-ellipsis]") title="Password" detail=detail.into_any()>
            <ActionDialog id="password" text title=text action=ChangePassword::PATH confirm="Save password">
                {current_password(data)}
                {new_password_field("New password")}
            </ActionDialog>
        </Item>
    }
    .into_any()
}

fn two_step(data: ReadSignal<Account>, made: Callback<Done>) -> AnyView {
    let symbol = icon("icon-[smartphone]");
    if !data.read().security.has_totp {
        let href = paths::with_query(paths::ACCOUNT, &[("set-up", "two-step")]);
        return view! {
            <Item symbol title="Two-step login" detail="Asks for a code from an authenticator app at each login.".into_any()>
                <a class="btn" href=href data-noscroll aria-label="Set up two-step login">"Set up"</a>
            </Item>
        }
        .into_any();
    }
    let left = move || {
        format::count(data.read().security.recovery_codes_left as usize, "recovery code", "recovery codes")
            + " left."
    };
    let badges = view! { <Badge tone=Tone::Good>"On"</Badge> }.into_any();
    view! {
        <Item symbol title="Two-step login" badges detail=left.into_any()>
            <ActionDialog id=RENEW text="New recovery codes" title="Make new recovery codes?" action=RenewRecoveryCodes::PATH confirm="Make new codes" on_done=made>
                <p>"Those that you have now stop working."</p>
                {current_password(data)}
            </ActionDialog>
            <ActionDialog id="disable-totp" text="Turn off" title="Turn two-step login off?" action=DisableTotp::PATH confirm="Turn it off" danger=true>
                <p>"Logging in will no longer ask for a code."</p>
                {current_password(data)}
            </ActionDialog>
        </Item>
    }
    .into_any()
}

fn enrol(
    data: ReadSignal<Account>,
    TotpEnrolment { secret, qr_path, qr_size, .. }: TotpEnrolment,
    made: Callback<Done>,
) -> AnyView {
    view! {
        <Form action=EnableTotp::PATH name=ENROL on_done=made class="flex flex-wrap gap-6 rounded-b-lg border-t bg-subtle p-4">
            <svg class="size-44 rounded-lg border bg-white fill-black" viewBox=format!("0 0 {qr_size} {qr_size}") shape-rendering="crispEdges" role="img" aria-label="QR code for your authenticator">
                <path d=qr_path />
            </svg>
            <div class="grid flex-1 basis-64 grid-cols-1 gap-3">
                <p>"Scan this with your authenticator app, or type in the key. Then enter the code that it shows."</p>
                <CopyField label="Authenticator key" text=secret />
                <Field label="Code" name="hidden_code" autocomplete="one-time-code" mono=true required=true />
                {current_password(data)}
                <FormError />
                <div class="flex justify-end gap-2">
                    <a class="btn" href=paths::ACCOUNT data-noscroll>"Cancel"</a>
                    <Button kind=Kind::Primary submit=true>"Turn on"</Button>
                </div>
            </div>
        </Form>
    }
    .into_any()
}

fn recovery_codes(text: String) -> AnyView {
    let codes = text.lines().map(|code| view! { <li>{code.to_owned()}</li> }).collect_view();
    let list = NodeRef::<leptos::html::Ul>::new();
    list.on_load(|list| request_animation_frame(move || crate::browser::reveal(&list)));
    view! {
        <div class="border-t p-4">
            <Notice tone=Tone::Good>
                <div class="flex items-start justify-between gap-2">
                    <p role="status">"Keep these recovery codes somewhere safe. Each logs you in once if you lose your authenticator. They are not shown again."</p>
                    <CopyButton text what="the recovery codes" />
                </div>
                <ul class="mt-2 grid gap-1 font-mono text-xs sm:grid-cols-2" aria-label="Recovery codes" data-shown-once node_ref=list>{codes}</ul>
            </Notice>
        </div>
    }
    .into_any()
}

/// Nothing on a server that has none.
fn single_sign_on(data: ReadSignal<Account>) -> Option<AnyView> {
    let Security { sso_name, sso_linked, has_password, .. } = data.read().security.clone();
    let provider = sso_name?;
    let (text, action, confirm, effect) = if sso_linked {
        ("Unlink", UnlinkSso::PATH, "Unlink it", "You will log in with your password alone.")
    } else {
        (
            "Link",
            LinkSso::PATH,
            "Continue",
            "You are sent there to sign on. From then on that identity logs in to this account.",
        )
    };
    let (title, detail) = (format!("{text} {provider}?"), format!("Log in through {provider}.").into_any());
    let badges = sso_linked.then(|| view! { <Badge tone=Tone::Good>"Linked"</Badge> }).into_any();
    let unavailable = (sso_linked && !has_password).then_some("Set a password first.");
    let item = view! {
        <Item symbol=icon("icon-[building-2]") title="Single sign-on" badges detail>
            <ActionDialog id="sso" text object=provider title action confirm danger=sso_linked unavailable>
                <p>{effect}</p>
                {current_password(data)}
            </ActionDialog>
        </Item>
    };
    Some(item.into_any())
}
