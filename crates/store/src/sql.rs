//! Writing statements, and the column types that SQLite lacks.

use std::str::FromStr;

use sqlx::{
    Decode, Sqlite, Type,
    error::BoxDynError,
    sqlite::{SqliteArguments, SqliteTypeInfo, SqliteValueRef},
};

pub(crate) type Statement<'q> = sqlx::query::Query<'q, Sqlite, SqliteArguments>;

/// A statement with the values of `$1`, `$2` and so on. Its text is a constant, or a list of them to join.
macro_rules! sql {
    ([$($part:expr),+ $(,)?] $(, $value:expr)* $(,)?) => {
        sqlx::query(sqlx::AssertSqlSafe(<[&'static str]>::concat(&[$($part),+])))$(.bind($value))*
    };
    ($text:expr $(, $value:expr)* $(,)?) => {
        sqlx::query::<sqlx::Sqlite>($text)$(.bind($value))*
    };
}

/// SQLite has no unsigned integers.
pub(crate) fn signed(value: u64) -> i64 {
    i64::try_from(value).unwrap_or(i64::MAX)
}

pub(crate) fn comma_list(items: &[impl ToString]) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(",")
}

/// Reads a column that `comma_list` wrote.
pub(crate) struct CommaList<T>(pub Vec<T>);

impl<T> Type<Sqlite> for CommaList<T> {
    fn type_info() -> SqliteTypeInfo {
        <str as Type<Sqlite>>::type_info()
    }
}

impl<T: FromStr> Decode<'_, Sqlite> for CommaList<T> {
    fn decode(value: SqliteValueRef<'_>) -> std::result::Result<Self, BoxDynError> {
        let text = <&str as Decode<Sqlite>>::decode(value)?;
        Ok(Self(text.split_terminator(',').filter_map(|item| item.parse().ok()).collect()))
    }
}

impl<T> From<CommaList<T>> for Vec<T> {
    fn from(list: CommaList<T>) -> Self {
        list.0
    }
}
