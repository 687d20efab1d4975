//! How much of the host a sandbox may use.

use std::fmt;

use crate::text::size_in_words;

const GIB: u64 = 1 << 30;

wire_enum! {
    #[derive(Default)]
    pub enum Size {
        Small,
        #[default]
        Default,
        Large,
        Xlarge,
    }
}

wire_enum! {
    /// The size that has a sandbox's CPUs and memory, whatever its disk, or else `custom`.
    pub enum SizeName {
        Small,
        Default,
        Large,
        Xlarge,
        Custom,
    }
}

wire! {
    #[derive(Copy)]
    #[cfg_attr(feature = "sql", derive(sqlx::FromRow))]
    pub struct Resources {
        pub cpus: u32,
        pub memory_bytes: u64,
        pub disk_bytes: u64,
    }
}

impl Size {
    pub fn resources(self) -> Resources {
        let (cpus, disk_gib) = match self {
            Self::Small => (2, 20),
            Self::Default => (4, 50),
            Self::Large => (8, 100),
            Self::Xlarge => (16, 200),
        };
        Resources { cpus, memory_bytes: u64::from(cpus) * 2 * GIB, disk_bytes: disk_gib * GIB }
    }
}

impl Resources {
    pub fn size(self) -> Option<Size> {
        let fits = |size: &Size| Self { disk_bytes: self.disk_bytes, ..size.resources() } == self;
        Size::ALL.iter().copied().find(fits)
    }

    pub fn name(self) -> SizeName {
        match self.size() {
            Some(Size::Small) => SizeName::Small,
            Some(Size::Default) => SizeName::Default,
            Some(Size::Large) => SizeName::Large,
            Some(Size::Xlarge) => SizeName::Xlarge,
            None => SizeName::Custom,
        }
    }
}

/// A size's name if it is exactly that size, and otherwise the three amounts.
impl fmt::Display for Resources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(size) = self.size().filter(|size| size.resources() == *self) {
            return size.fmt(f);
        }
        let (memory, disk) = (size_in_words(self.memory_bytes), size_in_words(self.disk_bytes));
        write!(f, "{} vCPU, {memory} of memory, {disk} of disk", self.cpus)
    }
}
