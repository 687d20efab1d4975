use anyhow::Result;
use clap::Subcommand;
use pols_api::{CreateVolume, SaveTemplate, Template, UpdateTemplate, UpdateVolume};
use pols_client::Client;

use super::lifecycle::Confirmation;
use crate::{
    format::{self, bytes},
    labels::{ByLabels, ChangeLabels, SetLabels, labels_cell},
    output::Output,
    parse,
    progress::Progress,
    table::cell,
};

/// Save, share, list and delete disks that sandboxes can start from
#[derive(Subcommand)]
#[command(after_help = "\
Examples:
  pols template save web base
  pols new --template base
  pols template share base
  pols template rm base

A disk holds credentials, so a template is its maker's and the admins' until it is shared.")]
pub enum Templates {
    /// Save a sandbox's disk and services as a template
    Save {
        /// The sandbox's name or id
        #[arg(value_name = "SB")]
        sandbox: String,
        /// Lowercase letters, digits and dashes
        name: String,
        /// Let every member start from it, and so read all that is on the disk
        #[arg(long)]
        org: bool,
        #[command(flatten)]
        labels: SetLabels,
    },
    /// Change a template's labels
    Update {
        /// The template's name or id
        name: String,
        #[command(flatten)]
        labels: ChangeLabels,
    },
    /// Let every member start from a template, and so read all that is on its disk
    Share {
        /// The template's name or id
        name: String,
    },
    /// Keep a template to its maker and the admins
    Unshare {
        /// The template's name or id
        name: String,
    },
    /// List the templates that you may use
    Ls(ByLabels),
    /// Delete a template; the sandboxes made from it are not harmed
    Rm {
        /// The template's name or id
        name: String,
        #[command(flatten)]
        confirmation: Confirmation,
    },
}

impl Templates {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        match self {
            Self::Save { sandbox, name, org, labels } => {
                let labels = labels.read()?;
                let progress = Progress::spinner(&format!("Saving {name}"));
                let template =
                    client.save_template(&SaveTemplate { sandbox, name, org, labels }, None).await?;
                drop(progress);
                let next = format!("Start from it with `pols new --template {}`.", template.name);
                out.done(&template, &format!("Saved. {next} {}", audience(&template)))
            }
            Self::Share { ref name } | Self::Unshare { ref name } => {
                let org = matches!(self, Self::Share { .. });
                let template = client
                    .update_template(name, &UpdateTemplate { org: Some(org), ..Default::default() })
                    .await?;
                out.done(&template, &audience(&template))
            }
            Self::Update { name, labels } => {
                let request = UpdateTemplate {
                    org: None,
                    labels: labels.set.read()?,
                    remove_labels: labels.remove_label,
                };
                let template = client.update_template(&name, &request).await?;
                out.done(&template, &format!("The template {} is updated.", template.name))
            }
            Self::Ls(labels) => out.list(
                &client.list_templates(&labels.query()?).await?,
                labels.when_empty("There are no templates. Save one with `pols template save SB NAME`."),
                ["NAME", "SIZE", "FROM", "OWNER", "ACCESS", "SAVED", "ID", "LABELS"],
                |template| {
                    [
                        cell(&template.name),
                        cell(template.size),
                        cell(&template.source_name),
                        cell(&template.owner.name),
                        cell(if template.org { "org" } else { "private" }),
                        cell(format::ago(template.created_at)),
                        cell(&template.id).dim(),
                        labels_cell(&template.labels),
                    ]
                },
            ),
            Self::Rm { name, confirmation } => {
                let template = client.get_template(&name).await?;
                confirmation.ask(&format!("Delete the template {}?", template.name))?;
                client.delete_template(template.id.as_str()).await?;
                out.done(&template, &format!("The template {} is deleted.", template.name))
            }
        }
    }
}

fn audience(template: &Template) -> String {
    match template.org {
        true => "Every member can use it.".to_owned(),
        false => format!(
            "Only its maker and the admins can use it, until `pols template share {}`.",
            template.name
        ),
    }
}

/// Create, list and delete folders that outlive sandboxes
#[derive(Subcommand)]
#[command(after_help = "\
Examples:
  pols volume create data --size 50GiB
  pols new --volume data:/mnt/data
  pols volume rm data")]
pub enum Volumes {
    /// Create a volume
    Create {
        /// Lowercase letters, digits and dashes
        name: String,
        /// The most that it can hold [default: 10GiB]
        #[arg(long, value_parser = parse::bytes)]
        size: Option<u64>,
        #[command(flatten)]
        labels: SetLabels,
    },
    /// Change a volume's labels
    Update {
        /// The volume's name or id
        name: String,
        #[command(flatten)]
        labels: ChangeLabels,
    },
    /// List volumes
    Ls(ByLabels),
    /// Delete a volume that no sandbox has
    Rm {
        /// The volume's name or id
        name: String,
        #[command(flatten)]
        confirmation: Confirmation,
    },
}

impl Volumes {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        match self {
            Self::Create { name, size, labels } => {
                let volume = client
                    .create_volume(&CreateVolume { name, size_bytes: size, labels: labels.read()? }, None)
                    .await?;
                out.done(
                    &volume,
                    &format!("Created. Attach it with `pols new --volume {0}:/mnt/{0}`.", volume.name),
                )
            }
            Self::Update { name, labels } => {
                let request = UpdateVolume { labels: labels.set.read()?, remove_labels: labels.remove_label };
                let volume = client.update_volume(&name, &request).await?;
                out.done(&volume, &format!("The volume {} is updated.", volume.name))
            }
            Self::Ls(labels) => out.list(
                &client.list_volumes(&labels.query()?).await?,
                labels.when_empty("There are no volumes. Create one with `pols volume create NAME`."),
                ["NAME", "USED", "SIZE", "SANDBOXES", "OWNER", "ID", "LABELS"],
                |volume| {
                    [
                        cell(&volume.name),
                        cell(volume.used_bytes.map_or("-".into(), bytes)),
                        cell(bytes(volume.size_bytes)),
                        cell(if volume.sandboxes.is_empty() {
                            "-".into()
                        } else {
                            volume.sandboxes.join(",")
                        }),
                        cell(&volume.owner.name),
                        cell(&volume.id).dim(),
                        labels_cell(&volume.labels),
                    ]
                },
            ),
            Self::Rm { name, confirmation } => {
                let volume = client.get_volume(&name).await?;
                confirmation.ask(&format!("Delete the volume {} and everything on it?", volume.name))?;
                client.delete_volume(volume.id.as_str()).await?;
                out.done(&volume, &format!("The volume {} is deleted.", volume.name))
            }
        }
    }
}
