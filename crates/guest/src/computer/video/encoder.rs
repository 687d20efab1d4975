//! H.264, from the image's ffmpeg. Pictures go in as IVF and come out as FLV, since both frame each one.

use std::io::{BufReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use yuv::{YuvChromaSubsampling, YuvConversionMode, YuvPlanarImageMut, YuvRange, YuvStandardMatrix};

use crate::computer::changes::PIXEL_BYTES;

/// Not from the user's PATH, since it sees private entries.
pub const FFMPEG: &str = "/usr/bin/ffmpeg";
const NOBODY: u32 = 65_534;
const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_THREADS: usize = 4;
/// In the milliseconds of the timestamps, and even. ffmpeg takes no commands, so an odd one asks for a keyframe.
const FRAME_TIME: u64 = 34;
const ARGUMENTS: &str = "-loglevel error -nostdin -probesize 32 -analyzeduration 0 -fpsprobesize 0 -f ivf -i pipe:0 \
    -fps_mode passthrough -enc_time_base 1/1000 -force_key_frames expr:mod(round(t*1000),2) -forced-idr 1 \
    -codec:v libx264 -preset ultrafast -tune zerolatency -profile:v baseline -crf 28 -maxrate 20M -bufsize 4M \
    -x264-params fps=30:keyint=infinite:repeat-headers=1:colorprim=bt709:transfer=iec61966-2-1:colormatrix=bt709 \
    -flush_packets 1 -f flv";
const FLV_HEADER_BYTES: usize = 13;
const FLV_VIDEO_TAG: u8 = 9;
const FLV_PICTURE: u8 = 1;

pub struct Encoder {
    process: Child,
    socket: BufReader<UnixStream>,
    picture: YuvPlanarImageMut<'static, u8>,
    row_bytes: u32,
    frames: u64,
}

impl Encoder {
    /// H.264 has no odd sizes, so the last row or column may be left out.
    pub fn start(width: u16, height: u16) -> Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(TIMEOUT))?;
        ours.set_write_timeout(Some(TIMEOUT))?;
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        let process = Command::new(FFMPEG)
            .args(ARGUMENTS.split_whitespace())
            .args(["-threads", &threads.to_string(), "pipe:1"])
            .env_clear()
            .current_dir("/")
            .uid(NOBODY)
            .gid(NOBODY)
            .stdin(OwnedFd::from(theirs.try_clone()?))
            .stdout(OwnedFd::from(theirs))
            .stderr(Stdio::inherit())
            .spawn()
            .context("ffmpeg cannot be started")?;
        // When memory runs out, the video goes before any work does.
        let _ = std::fs::write(format!("/proc/{}/oom_score_adj", process.id()), "1000");
        let size = [width & !1, height & !1];
        let mut encoder = Self {
            process,
            socket: BufReader::new(ours),
            picture: YuvPlanarImageMut::alloc(size[0].into(), size[1].into(), YuvChromaSubsampling::Yuv420),
            row_bytes: u32::from(width) * PIXEL_BYTES as u32,
            frames: 0,
        };
        let (size, time_base) = (size.map(u16::to_le_bytes), [1000_u32, 1].map(u32::to_le_bytes));
        let header = [b"DKIF\0\0\x20\0I420", size.as_flattened(), time_base.as_flattened(), &[0; 8]];
        encoder.socket.get_mut().write_all(&header.concat())?;
        Ok(encoder)
    }

    /// One access unit. The first is a keyframe in any case.
    pub fn encode(&mut self, pixels: &[u8], keyframe: bool) -> Result<Vec<u8>> {
        let (range, matrix) = (YuvRange::Limited, YuvStandardMatrix::Bt709);
        let pixels = &pixels[..(self.row_bytes * self.picture.height) as usize];
        yuv::bgra_to_yuv420(
            &mut self.picture,
            pixels,
            self.row_bytes,
            range,
            matrix,
            YuvConversionMode::Balanced,
        )?;
        let planes =
            [&self.picture.y_plane, &self.picture.u_plane, &self.picture.v_plane].map(|plane| plane.borrow());
        let length = planes.iter().map(|plane| plane.len() as u32).sum::<u32>();
        let time = self.frames * FRAME_TIME + u64::from(keyframe && self.frames > 0);
        let socket = self.socket.get_mut();
        socket.write_all(&[&length.to_le_bytes()[..], &time.to_le_bytes()].concat())?;
        planes.iter().try_for_each(|plane| socket.write_all(plane))?;
        if self.frames == 0 {
            self.socket.read_exact(&mut [0; FLV_HEADER_BYTES]).context("ffmpeg cannot encode H.264")?;
        }
        self.frames += 1;
        self.read_picture()
    }

    fn read_picture(&mut self) -> Result<Vec<u8>> {
        loop {
            let mut header = [0; 11];
            self.socket.read_exact(&mut header)?;
            let length = u32::from_be_bytes([0, header[1], header[2], header[3]]) as usize;
            // Each tag is followed by its length again.
            let mut tag = vec![0; length + 4];
            self.socket.read_exact(&mut tag)?;
            if let (FLV_VIDEO_TAG, [_, FLV_PICTURE, _, _, _, units @ ..]) = (header[0], &tag[..length]) {
                return with_start_codes(units.to_vec());
            }
        }
    }
}

impl Drop for Encoder {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// FLV puts its length before each unit, where Annex B has a start code of the same size.
fn with_start_codes(mut units: Vec<u8>) -> Result<Vec<u8>> {
    let mut at = 0;
    while let Some(prefix) = units.get_mut(at..).and_then(|rest| rest.first_chunk_mut::<4>()) {
        at += prefix.len() + u32::from_be_bytes(std::mem::replace(prefix, [0, 0, 0, 1])) as usize;
    }
    ensure!(at == units.len() && at > 0, "ffmpeg sent a broken picture");
    Ok(units)
}
