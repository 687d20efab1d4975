//! For server functions that the holder of a link may call as well as a member.

use pols_api::{LinkId, Problem};
use pols_control::{Actor, Control};

use super::{answer, answer_form, control, tokens};
use crate::{
    error::Error,
    target::Target,
    ui::{Done, Fields},
};

/// As [`super::run`], but as the holder of `link` if there is one.
pub async fn run_by<T, F>(link: Option<LinkId>, work: impl FnOnce(Control, Actor) -> F) -> Result<T, Error>
where
    F: Future<Output = pols_control::Result<T>>,
{
    answer(by(link, work).await)
}

/// As [`super::submit`], for a form that holds a [`Target`]'s fields.
pub async fn submit_by<F>(
    fields: Fields,
    work: impl FnOnce(Control, Actor, Fields) -> F,
) -> Result<Done, Error>
where
    F: Future<Output = pols_control::Result<Done>>,
{
    let result =
        by(Target::of_form(&fields).link, |control, actor| work(control, actor, fields.clone())).await;
    answer_form(fields, result)
}

async fn by<T, F>(link: Option<LinkId>, work: impl FnOnce(Control, Actor) -> F) -> Result<T, Problem>
where
    F: Future<Output = pols_control::Result<T>>,
{
    let control = control()?;
    let actor = control.authz.browser_actor(&tokens(&control), link.as_ref()).await?;
    Ok(work(control, actor).await?)
}
