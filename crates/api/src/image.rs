use crate::Timestamp;

wire! {
    /// A root file system that sandboxes can start from, or that pols can build.
    pub struct Image {
        /// Its digest, if a newer image has taken its name.
        pub name: String,
        /// Set for an image that pols can build.
        pub recipe: Option<Recipe>,
        /// Whether new sandboxes start from it unless they name another.
        pub default: bool,
        pub status: ImageStatus,
        /// The progress or failure of a build that would replace it.
        pub refresh: Option<ImageStatus>,
        pub built_at: Option<Timestamp>,
        pub size_bytes: u64,
        /// Whether it has probably missed security updates.
        pub old: bool,
        /// How many disks and templates on this host rest on it.
        pub used_by: u32,
    }

    pub struct Recipe {
        pub name: String,
        pub title: String,
        /// Whether pols's own tests run on it.
        pub tested: bool,
    }

    #[derive(Default)]
    #[serde(default, deny_unknown_fields)]
    pub struct BuildImage {
        /// A recipe's name. The default image if it is left out.
        pub name: Option<String>,
        /// Build it again with today's updates. Existing disks keep their base.
        pub refresh: bool,
    }

    #[serde(deny_unknown_fields)]
    pub struct ChooseImage {
        pub name: String,
    }

    #[serde(tag = "state", rename_all = "snake_case")]
    pub enum ImageStatus {
        Missing,
        Building {
            /// What the build is doing, such as "Installing packages".
            step: String,
            percent: u8,
            /// The newest line of the build's output.
            last_line: String,
        },
        Ready {
            digest: String,
        },
        Failed {
            /// The cause and the fix.
            error: String,
        },
    }
}

#[macro_export]
macro_rules! image_endpoints {
    ($declare:ident) => {
        $declare! {
            /// The state of the image that new sandboxes start from
            get_image() -> Json<ImageStatus> {
                route: GET "/image", tag: images, reply: "Its state",
                who: Viewer, scope: Any, by: images.image_status,
            }

            /// Choose the image that new sandboxes start from (operator only)
            choose_image(request: Json<ChooseImage>) -> Json<ImageStatus> {
                route: PUT "/image", tag: images, reply: "Its state",
                who: Operator, scope: Admin, by: adapter,
            }

            /// Start to build or refresh an image (operator only)
            build_image(request: Json<BuildImage>) -> Json<ImageStatus> {
                route: POST "/image/build", tag: images, reply: "Its state",
                who: Operator, scope: Admin, by: images.build_image,
            }

            /// List the images that the server has or can build
            list_images() -> List<Image> {
                route: GET "/images", tag: images, reply: "Recipes first",
                who: Viewer, scope: Any, by: images.list_images,
            }

            /// Remove an image that no disk needs (operator only)
            remove_image(image: Path<str>) -> NoContent {
                route: DELETE "/images/{image}", tag: images, reply: "Removed",
                who: Operator, scope: Admin, by: images.remove_image,
            }
        }
    };
}
