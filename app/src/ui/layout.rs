use leptos::prelude::*;
use pols_api::{ErrorCode, Problem, Timestamp};

use super::{LinkButton, PageTitle, icon, prose, relative_time};
use crate::paths;

/// A page's title, in the tab and on the page, with its actions as children.
#[component]
pub fn PageHeader(
    title: &'static str,
    #[prop(optional)] about: Option<&'static str>,
    #[prop(optional)] children: Option<Children>,
) -> impl IntoView {
    view! {
        <PageTitle text=title />
        <header class="flex min-h-8 flex-wrap items-start justify-between gap-x-6 gap-y-3">
            <div>
                <h1 class="page-title">{title}</h1>
                {about.map(|about| view! { <p class="mt-1 text-muted">{about}</p> })}
            </div>
            {children.map(|children| view! { <div class="flex items-center gap-2">{children()}</div> })}
        </header>
    }
}

/// A titled region of a page.
#[component]
pub fn Card(
    title: &'static str,
    #[prop(optional)] about: Option<&'static str>,
    #[prop(optional)] action: Option<AnyView>,
    #[prop(optional)] children: Option<Children>,
) -> impl IntoView {
    view! {
        <section class="card" aria-label=title>
            <header class="flex items-start justify-between gap-4 px-4 py-3.5">
                <div class="min-w-0">
                    <h2 class="font-semibold">{title}</h2>
                    {about.map(|about| view! { <p class="mt-0.5 text-muted">{about}</p> })}
                </div>
                {action}
            </header>
            {children.map(|children| children())}
        </section>
    }
}

/// Its children are the next step.
#[component]
pub fn EmptyState(
    icon: &'static str,
    #[prop(into)] title: String,
    #[prop(into)] text: String,
    #[prop(optional)] children: Option<Children>,
) -> impl IntoView {
    view! {
        <div class="empty">
            <div class="empty-icon">{self::icon(icon)}</div>
            <h2>{title}</h2>
            <p>{text}</p>
            {children.map(|children| view! { <div class="mt-5 flex flex-wrap justify-center gap-2">{children()}</div> })}
        </div>
    }
}

/// Stands in for a page that could not be read.
#[component]
pub fn ProblemPage(problem: Problem) -> impl IntoView {
    let (symbol, title) = match problem.code {
        ErrorCode::NotFound => ("icon-[search-x]", "Not found"),
        ErrorCode::Forbidden => ("icon-[lock]", "Not allowed"),
        ErrorCode::Unauthenticated => ("icon-[lock]", "Log in to go on"),
        _ => ("icon-[triangle-alert]", "This page could not be loaded"),
    };
    view! {
        <PageTitle text=title />
        <div class="empty">
            <div class="empty-icon">{icon(symbol)}</div>
            <h1>{title}</h1>
            <p>{prose(&problem.detail)}</p>
            <div class="mt-5">
                <LinkButton href=paths::SANDBOXES>"Go to sandboxes"</LinkButton>
            </div>
        </div>
    }
}

/// One of a row of links in a `<nav class="tabs">`.
#[component]
pub fn TabLink(
    #[prop(into)] href: Signal<String>,
    icon: &'static str,
    text: &'static str,
    #[prop(into)] current: Signal<bool>,
    /// Of what the tab holds.
    #[prop(optional, into)]
    count: MaybeProp<u32>,
) -> impl IntoView {
    view! {
        <a href=move || href.get() class="tab" data-noscroll data-count=move || count.get().map(|count| count.to_string()) data-palette=format!("Open {text}") aria-current=move || current.get().then_some("page")>
            {self::icon(icon)}
            {text}
        </a>
    }
}

/// A term and its value, in a `<dl class="facts">`.
pub fn fact(term: &'static str, value: impl IntoView + 'static) -> AnyView {
    fact_row(term, value.into_any())
}

fn fact_row(term: &'static str, value: AnyView) -> AnyView {
    view! { <div><dt>{term}</dt><dd>{value}</dd></div> }.into_any()
}

/// The head of a `<table class="table">`: each column's title and class. A title that begins with a
/// space is only read aloud.
pub fn table_head(columns: &'static [(&'static str, &'static str)]) -> AnyView {
    let cells = columns.iter().map(|&(title, class)| {
        let hidden = title.starts_with(' ').then_some("sr-only");
        view! { <th scope="col" class=class><span class=hidden>{title.trim_start()}</span></th> }
    });
    view! { <thead><tr>{cells.collect_view()}</tr></thead> }.into_any()
}

/// Links to the first and the next page of a list that has more than one.
pub fn pager(first: Option<String>, next: Option<String>) -> AnyView {
    if first.is_none() && next.is_none() {
        return ().into_any();
    }
    view! {
        <nav class="flex justify-end gap-2" aria-label="Pages">
            {first.map(|href| view! { <LinkButton href icon="icon-[chevrons-left]">"First page"</LinkButton> })}
            {next.map(|href| view! { <LinkButton href icon="icon-[chevron-right]">"Next page"</LinkButton> })}
        </nav>
    }
    .into_any()
}

pub fn logo() -> AnyView {
    view! {
        <span class="flex items-center gap-2 text-[1.0625rem] font-semibold tracking-tight">
            <svg class="size-6" viewBox="0 0 32 32" aria-hidden="true">
                <rect class="fill-accent-solid" width="32" height="32" rx="8" />
                <path class="fill-none stroke-white stroke-[2.5] [stroke-linecap:round] [stroke-linejoin:round]" d="M6 16.5h4.5l3-7.5 5 14 3-6.5H26" />
            </svg>
            "pols"
        </span>
    }
    .into_any()
}

/// The first cell of a row: a name and its labels, over who made the thing and when.
pub fn name_cell(name: AnyView, labels: AnyView, owner: String, made_at: Timestamp) -> AnyView {
    view! {
        <td class="max-w-0 py-2!">
            <div class="flex flex-wrap items-center gap-x-2"><p class="truncate leading-6 font-medium">{name}</p> {labels}</div>
            <p class="truncate text-xs text-muted">{owner} " · " {relative_time(made_at)}</p>
        </td>
    }
    .into_any()
}

/// A line of a card: what it is, a few words on it, and as children what can be done with it.
#[component]
pub fn Item(
    symbol: AnyView,
    #[prop(into)] title: String,
    #[prop(optional)] badges: Option<AnyView>,
    detail: AnyView,
    children: Children,
) -> impl IntoView {
    view! {
        <li class="row py-2.5">
            <div class="flex min-w-0 flex-1 basis-56 items-center gap-3">
                <span class="grid w-7 shrink-0 place-items-center text-base text-faint">{symbol}</span>
                <div class="min-w-0">
                    <p class="flex flex-wrap items-center gap-x-2"><span class="truncate font-medium">{title}</span> {badges}</p>
                    <p class="text-xs text-muted wrap-anywhere">{detail}</p>
                </div>
            </div>
            <div class="ml-auto flex items-center gap-2">{children()}</div>
        </li>
    }
}

pub fn avatar(name: &str) -> AnyView {
    let initials: String = name.split_whitespace().take(2).filter_map(|word| word.chars().next()).collect();
    view! {
        <span class="grid size-7 shrink-0 place-items-center rounded-full bg-accent/12 text-xs font-semibold text-accent uppercase" aria-hidden="true">
            {initials}
        </span>
    }
    .into_any()
}

/// A long page of settings: each part's anchor, title and cards, with links to them at the side.
pub fn sections(parts: Vec<(&'static str, &'static str, AnyView)>) -> AnyView {
    let link = |(anchor, title, _): &(_, &'static str, _)| {
        view! { <a class="nav-link" href=format!("#{anchor}") target="_self">{*title}</a> }
    };
    let links = parts.iter().map(link).collect_view();
    let part = |(anchor, _, cards)| view! { <div id=anchor class="grid scroll-mt-4 grid-cols-1 gap-4">{cards}</div> };
    view! {
        <div class="flex items-start gap-x-8 gap-y-3 @max-3xl:flex-col @max-3xl:items-stretch">
            <nav class="flex shrink-0 gap-0.5 overflow-x-auto [scrollbar-width:none] @3xl:sticky @3xl:top-4 @3xl:w-44 @3xl:flex-col" aria-label="Sections">{links}</nav>
            <div class="grid max-w-4xl min-w-0 flex-1 grid-cols-1 gap-4">{parts.into_iter().map(part).collect_view()}</div>
        </div>
    }
    .into_any()
}
