//! The two ways in which a certificate writes a time (RFC 5280, 4.1.2.5).

use jiff::civil::DateTime;

use super::der::{self, Der};
use crate::time::Time;

/// Go's `parseTime`, with its errors.
pub(super) fn read_time(validity: &mut Der) -> Result<Time, &'static str> {
    match validity.any() {
        Some((der::UTC_TIME, text)) => utc_time(text).ok_or("x509: malformed UTCTime"),
        Some((der::GENERALIZED_TIME, text)) => {
            generalized_time(text).ok_or("x509: malformed GeneralizedTime")
        }
        _ => Err("x509: unsupported time format"),
    }
}

/// UTCTime through 2049, GeneralizedTime after.
pub(super) fn encode_time(time: Time) -> Vec<u8> {
    let civil = time.civil();
    let text = civil.strftime("%Y%m%d%H%M%SZ").to_string();
    if (1950..2050).contains(&civil.year()) {
        der::encode(der::UTC_TIME, &[&text.as_bytes()[2..]])
    } else {
        der::encode(der::GENERALIZED_TIME, &[text.as_bytes()])
    }
}

/// `YYMMDDhhmm`, optional seconds, and a zone.
fn utc_time(text: &[u8]) -> Option<Time> {
    let (digits, zone) = split_zone(text)?;
    let century = if digits >= "5" { "19" } else { "20" };
    let seconds = if digits.len() == 10 { "00" } else { "" };
    instant(&format!("{century}{digits}{seconds}"), zone)
}

fn generalized_time(text: &[u8]) -> Option<Time> {
    let (digits, zone) = split_zone(text)?;
    instant(digits, zone)
}

fn split_zone(text: &[u8]) -> Option<(&str, &str)> {
    let text = str::from_utf8(text).ok()?;
    Some(text.split_at(text.find(|c: char| !c.is_ascii_digit())?))
}

/// `digits` are `YYYYMMDDhhmmss`.
fn instant(digits: &str, zone: &str) -> Option<Time> {
    // jiff would take a leap second, and Go does not.
    if digits.len() != 14 || &digits[12..] >= "60" {
        return None;
    }
    let civil = DateTime::strptime("%Y%m%d%H%M%S", digits).ok()?;
    Some(Time::from_civil(civil).plus_seconds(-offset_seconds(zone)?))
}

/// `Z`, or `+hhmm` or `-hhmm`. Go takes no offset of zero but `Z`.
fn offset_seconds(zone: &str) -> Option<i64> {
    if zone == "Z" {
        return Some(0);
    }
    let hhmm: i64 = zone.parse().ok()?;
    if zone.len() != 5 || hhmm == 0 {
        return None;
    }
    Some(hhmm / 100 * 3_600 + hhmm % 100 * 60)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(tag: u8, text: &str) -> String {
        match read_time(&mut Der(&der::encode(tag, &[text.as_bytes()]))) {
            Ok(time) => time.to_string(),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn two_digit_years_run_from_1950_to_2049() {
        assert_eq!(read(der::UTC_TIME, "500101000000Z"), "1950-01-01T00:00:00Z");
        assert_eq!(read(der::UTC_TIME, "491231235959Z"), "2049-12-31T23:59:59Z");
        assert_eq!(
            encode_time("2050-01-01".parse().unwrap()),
            b"\x18\x0f20500101000000Z"
        );
    }

    #[test]
    fn only_utc_time_may_leave_out_its_seconds() {
        assert_eq!(read(der::UTC_TIME, "3001020304Z"), "2030-01-02T03:04:00Z");
        assert_eq!(
            read(der::GENERALIZED_TIME, "203001020304Z"),
            "x509: malformed GeneralizedTime"
        );
    }

    #[test]
    fn an_offset_counts_unless_it_is_zero() {
        assert_eq!(
            read(der::UTC_TIME, "300102030405+0130"),
            "2030-01-02T01:34:05Z"
        );
        assert_eq!(
            read(der::UTC_TIME, "300102030405+0000"),
            "x509: malformed UTCTime"
        );
    }

    #[test]
    fn a_leap_second_is_refused() {
        assert_eq!(
            read(der::UTC_TIME, "301231235960Z"),
            "x509: malformed UTCTime"
        );
    }
}
