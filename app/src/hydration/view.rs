//! The browser's side of [`super::deferred`].

use std::{cell::RefCell, rc::Rc};

use leptos::{
    attr::{Attribute, any_attribute::AnyAttribute},
    prelude::*,
    tachys::{
        hydration::Cursor,
        view::{Position, PositionState, any_view::AnyViewState},
    },
};
use web_sys::Node;

use super::{END, START, queue};

type Make = Box<dyn FnOnce() -> AnyView + Send>;

pub struct Deferred {
    make: Make,
    owner: Owner,
}

impl Deferred {
    pub fn new(make: Make) -> Self {
        Self { make, owner: Owner::current().unwrap_or_default() }
    }

    fn made(self) -> AnyView {
        self.owner.with(self.make)
    }
}

impl Render for Deferred {
    /// `None` until it is hydrated.
    type State = Rc<RefCell<Option<AnyViewState>>>;

    fn build(self) -> Self::State {
        Rc::new(RefCell::new(Some(self.made().build())))
    }

    fn rebuild(self, state: &mut Self::State) {
        if let Some(state) = &mut *state.borrow_mut() {
            self.made().rebuild(state);
        }
    }
}

impl AddAnyAttr for Deferred {
    type Output<A: Attribute> = <AnyView as AddAnyAttr>::Output<A>;

    fn add_any_attr<A: Attribute>(self, attribute: A) -> Self::Output<A> {
        self.made().add_any_attr(attribute)
    }
}

impl RenderHtml for Deferred {
    type AsyncOutput = Self;
    type Owned = Self;

    const MIN_LENGTH: usize = 0;

    fn dry_resolve(&mut self) {}

    async fn resolve(self) -> Self {
        self
    }

    fn to_html_with_buf(
        self,
        html: &mut String,
        position: &mut Position,
        escape: bool,
        mark_branches: bool,
        attributes: Vec<AnyAttribute>,
    ) {
        self.made().to_html_with_buf(html, position, escape, mark_branches, attributes);
    }

    fn hydrate<const FROM_SERVER: bool>(self, cursor: &Cursor, position: &PositionState) -> Self::State {
        let start = cursor.next_placeholder(position);
        if let Some(end) = end_of(&start) {
            cursor.set(end);
        }
        let (state, owner) = (Self::State::default(), Owner::current().unwrap_or_default());
        let slot = state.clone();
        queue::defer_view(Box::new(move || {
            let cursor = Cursor::new(wasm_bindgen::JsCast::unchecked_into(start));
            let position = PositionState::new(Position::NextChild);
            slot.replace(Some(owner.with(|| self.made().hydrate::<true>(&cursor, &position))));
        }));
        state
    }

    fn into_owned(self) -> Self {
        self
    }
}

/// The comment that closes `start`. Deferred views may nest among the same siblings.
fn end_of(start: &Node) -> Option<Node> {
    let mut depth = 1;
    std::iter::successors(start.next_sibling(), Node::next_sibling).find(|node| {
        match (node.node_type() == Node::COMMENT_NODE).then(|| node.text_content()).flatten().as_deref() {
            Some(START) => depth += 1,
            Some(END) => depth -= 1,
            _ => {}
        }
        depth == 0
    })
}
