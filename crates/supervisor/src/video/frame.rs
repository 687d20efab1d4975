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
