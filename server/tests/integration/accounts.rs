//! A person's own account, through the console's forms and the server's command line.

use http::Method;
use pols_api::{Identity, Role};
use serde_json::{Value, json};

use crate::harness::{EMAIL, PASSWORD, Server, assert_contains};

const NEW_PASSWORD: &str = "a password that is new";

async fn read(server: &Server, cookie: &str, page: &str) -> Value {
    server
        .request(Method::POST, &format!("/fn/{page}"))
        .cookie(cookie)
        .json(json!({}))
        .send()
        .await
        .expect(200)
        .json()
}

async fn is_logged_in(server: &Server, cookie: &str) -> bool {
    server.get("/sandboxes").cookie(cookie).send().await.status == 200
}

async fn try_login(server: &Server, email: &str, password: &str) -> u16 {
    server.submit("log_in", &[("email", email), ("password", password)]).send().await.status
}

#[tokio::test]
async fn resetting_a_password_replaces_it_and_ends_the_logins() {
    let server = Server::start().await;
    let cookie = server.log_in().await;
    let reset = |email: &str, password: &str| {
        server.command("reset-password").args(&["--email", email]).stdin(password)
    };

    reset("nobody@example.com", NEW_PASSWORD).fails(1, "no account for nobody@example.com").await;
    reset(EMAIL, "short").fails(1, "characters").await;
    assert!(is_logged_in(&server, &cookie).await);

    // As Notepad would save it.
    reset(&EMAIL.to_uppercase(), &format!("\u{FEFF}{NEW_PASSWORD}\r\n")).ok().await;
    assert!(!is_logged_in(&server, &cookie).await);
    assert_eq!(
        [try_login(&server, EMAIL, PASSWORD).await, try_login(&server, EMAIL, NEW_PASSWORD).await],
        [401, 200]
    );
}

mod on_fake_driver {
    use super::*;

    #[tokio::test]
    async fn a_new_email_or_password_needs_the_present_password_and_other_logins_can_be_ended() {
        let server = Server::fake(&[]).await;
        let (here, ended, elsewhere) = (server.log_in().await, server.log_in().await, server.log_in().await);
        let logins = read(&server, &ended, "account_page").await["logins"].as_array().unwrap().clone();
        let id = logins.iter().find(|login| login["current"] == true).unwrap()["id"].as_str().unwrap();
        server.submit("end_login", &[("login", id)]).cookie(&here).send().await.expect(200);
        assert_eq!(
            [is_logged_in(&server, &ended).await, is_logged_in(&server, &elsewhere).await],
            [false, true]
        );

        let email = "moved@example.com";
        for (present, status) in [("not the password", 403), (PASSWORD, 200)] {
            let profile = [("name", "Moved"), ("email", email), ("current_password", present)];
            server.submit("update_profile", &profile).cookie(&here).send().await.expect(status);
            let passwords = [("password", NEW_PASSWORD), ("current_password", present)];
            server.submit("change_password", &passwords).cookie(&here).send().await.expect(status);
        }
        assert_eq!(
            [is_logged_in(&server, &here).await, is_logged_in(&server, &elsewhere).await],
            [true, false]
        );
        assert_eq!(
            [try_login(&server, EMAIL, NEW_PASSWORD).await, try_login(&server, email, NEW_PASSWORD).await],
            [401, 200]
        );
        assert_eq!(server.api(Method::GET, "/me").send().await.json::<Identity>().user.name, "Moved");
    }

    #[tokio::test]
    async fn leaving_or_deleting_an_account_ends_its_keys_but_the_last_owner_can_do_neither() {
        let server = Server::fake(&[]).await;
        let confirmed = [("current_password", PASSWORD)];
        // Someone who has left still has an account, and is told that it is in no org.
        for (function, login_status) in [("leave_org", 403), ("delete_account", 401)] {
            let member = server.add_member(function, Role::Member).await;
            server.submit(function, &confirmed).cookie(&member.cookie).send().await.expect(200);
            server.api(Method::GET, "/me").bearer(&member.key).send().await.expect(401);
            assert_eq!(try_login(&server, &member.email, PASSWORD).await, login_status);
            server.submit(function, &confirmed).cookie(&server.log_in().await).send().await.expect(409);
        }
    }

    #[tokio::test]
    async fn an_org_is_renamed_and_a_withdrawn_invitation_admits_nobody() {
        let server = Server::fake(&[]).await;
        let cookie = server.log_in().await;
        server.submit("rename_org", &[("name", "Renamed")]).cookie(&cookie).send().await.expect(200);
        let link = server.form_value(&cookie, "create_invitation", &[("role", "viewer")]).await;
        assert_contains(server.get(&link).send().await.expect(200).text(), "Renamed");

        let team = read(&server, &cookie, "settings_page").await;
        let invitation = [("invitation", team["invitations"][0]["id"].as_str().unwrap())];
        server.submit("revoke_invitation", &invitation).cookie(&cookie).send().await.expect(200);
        let token = link.split_once("token=").unwrap().1;
        let newcomer =
            [("token", token), ("name", "Late"), ("email", "late@example.com"), ("password", PASSWORD)];
        server.submit("join", &newcomer).send().await.expect(404);
    }

    #[tokio::test]
    async fn an_invitation_that_ended_with_its_makers_role_stays_ended() {
        let server = Server::fake(&[]).await;
        let admin = server.add_member("Admin", pols_api::Role::Admin).await;
        let invitation = server.form_value(&admin.cookie, "create_invitation", &[("role", "member")]).await;
        server.get(&invitation).send().await.expect(200);
        for role in ["member", "admin"] {
            server.pols(&["team", "role", &admin.email, role]).ok().await;
        }
        let token = invitation.split_once("token=").unwrap().1;
        let fields = [
            ("token", token),
            ("name", "Late"),
            ("email", "late@example.com"),
            ("password", crate::harness::PASSWORD),
        ];
        assert!(server.submit("join", &fields).send().await.status >= 400);
    }
}
