//! Tells open pages that something changed.

mod pacing;

use futures::{StreamExt, stream::BoxStream};
use pols_api::Change;
use pols_store::{Store, tokens};

use crate::{
    Actor, Ended, Result,
    authz::{Authz, operations::Operation},
    sharing::viewers::Viewers,
};

#[derive(Clone)]
pub struct Changes {
    pub(crate) authz: Authz,
    pub(crate) store: Store,
    pub(crate) viewers: Viewers,
}

impl Changes {
    /// The changes that the actor may know of, starting with `Everything`.
    pub async fn follow_changes(&self, actor: &Actor) -> Result<(BoxStream<'static, Change>, Ended)> {
        let linked = actor.linked_sandbox().cloned();
        let permit = match &linked {
            Some(sandbox) => self.authz.permit_on(actor, Operation::ReadPresence, sandbox.as_str()).await?.0,
            None => self.authz.permit(actor, Operation::ReadSandbox).await?,
        };
        let presence = linked.as_ref().map(|sandbox| self.viewers.presence(actor, sandbox));
        let visible = self.store.outbox().changes(&actor.org).filter(move |change| {
            let _while_the_page_is_open = &presence;
            std::future::ready(match (&linked, change) {
                (None, _) | (_, Change::Everything | Change::Samples) => true,
                (Some(linked), Change::Sandbox { id } | Change::Work { id } | Change::Feed { id }) => {
                    id == linked
                }
                (Some(_), _) => false,
            })
        });
        let (database, [offset]) = (self.store.clone(), tokens::random());
        let paced = pacing::paced(visible.boxed(), move || database.outbox().listeners(), offset);
        Ok((futures::stream::iter([Change::Everything]).chain(paced).boxed(), permit.watch_revocation()?))
    }
}
