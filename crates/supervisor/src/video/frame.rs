//! Checks a guest's frame before any browser's decoder sees it.

use h264_reader::{
    annexb::AnnexBReader,
    nal::{Nal, RefNal, UnitType, sps::SeqParameterSet},
    push::NalInterest,
};
use pols_api::ScreenSize;
use pols_channel::proto;
use pols_rfb::{Area, VideoFrame};

const BASELINE_PROFILE: u8 = 66;

/// `None` unless it is plain H.264 of a size that a screen can have.
pub(super) fn checked(proto::VideoFrame { data, area }: proto::VideoFrame) -> Option<VideoFrame> {
    let proto::Area { x, y, width, height } = area?;
    let [x, y, width, height] = [x, y, width, height].map(|number| u16::try_from(number).ok());
    let area = Area { x: x?, y: y?, width: width?, height: height? };
    let (mut is_plain, mut has_picture, mut is_keyframe) = (true, false, false);
    let mut reader = AnnexBReader::accumulate(|nal: RefNal<'_>| {
        match nal.header().map(|header| header.nal_unit_type()) {
            Ok(UnitType::SeqParameterSet) if !nal.is_complete() => return NalInterest::Buffer,
            Ok(UnitType::SeqParameterSet) => is_plain &= fits_a_screen(&nal),
            Ok(UnitType::SliceLayerWithoutPartitioningIdr) => (has_picture, is_keyframe) = (true, true),
            Ok(UnitType::SliceLayerWithoutPartitioningNonIdr) => has_picture = true,
            Ok(UnitType::PicParameterSet | UnitType::SEI) => {}
            _ => is_plain = false,
        }
        NalInterest::Ignore
    });
    reader.push(&data);
    reader.reset();
    drop(reader);
    (is_plain && has_picture).then_some(VideoFrame { area, is_keyframe, data })
}

/// A decoder allocates whatever size it is told, before any cropping.
fn fits_a_screen(nal: &RefNal<'_>) -> bool {
    SeqParameterSet::from_bits(nal.rbsp_bits()).is_ok_and(|sps| {
        let blocks = sps.pic_width_in_mbs_minus1.max(sps.pic_height_in_map_units_minus1);
        u8::from(sps.profile_idc) == BASELINE_PROFILE && blocks < ScreenSize::MAX_SIDE / 16
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Baseline, of 1920x1088 and of 8192x1088.
    const FULL_HD: &[u8] = &[0, 0, 0, 1, 0x67, 0x42, 0xc0, 0x28, 0xda, 0x01, 0xe0, 0x08, 0x99];
    const TOO_WIDE: &[u8] = &[0, 0, 0, 1, 0x67, 0x42, 0xc0, 0x28, 0xda, 0x00, 0x20, 0x00, 0x22, 0x64];
    const KEYFRAME: &[u8] = &[0, 0, 0, 1, 0x65, 0x88];
    const PICTURE: &[u8] = &[0, 0, 0, 1, 0x41, 0x9a];

    fn is_keyframe(units: &[&[u8]], width: u32) -> Option<bool> {
        let area = Some(proto::Area { x: 0, y: 0, width, height: 64 });
        checked(proto::VideoFrame { data: units.concat().into(), area }).map(|frame| frame.is_keyframe)
    }

    #[test]
    fn only_plain_pictures_of_a_screens_size_pass() {
        assert_eq!(
            [&[FULL_HD, KEYFRAME][..], &[PICTURE]].map(|units| is_keyframe(units, 64)),
            [Some(true), Some(false)]
        );
        let other_view = &[0, 0, 0, 1, 0x74, 0x80][..];
        for units in [
            &[TOO_WIDE, KEYFRAME][..],
            &[FULL_HD, KEYFRAME, TOO_WIDE],
            &[FULL_HD],
            &[PICTURE, other_view],
            &[b"<html>"],
        ] {
            assert_eq!(is_keyframe(units, 64), None, "{units:?}");
        }
        assert_eq!(is_keyframe(&[PICTURE], 1 << 16), None);
    }

    proptest! {
        #[test]
        fn a_damaged_header_without_a_picture_is_refused(rest in proptest::collection::vec(1..=u8::MAX, 0..60)) {
            prop_assert_eq!(is_keyframe(&[&FULL_HD[..8], &rest], 64), None);
        }
    }
}
