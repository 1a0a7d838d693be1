//! The Julian calendar, followed from some day on by the Gregorian. Days are numbered from 1970-01-01.

use super::Int;

pub const DAY: Int = 86_400;
/// The Julian Day Number of day 0.
pub const EPOCH_JULIAN_DAY: Int = 2_440_588;

#[derive(Clone, Copy)]
pub struct Calendar {
    first_gregorian_day: Int,
}

#[derive(Clone, Copy)]
pub struct Date {
    pub number: Int,
    /// The year before 1 is 0.
    pub year: Int,
    pub month: Int,
    pub day: Int,
}

impl Calendar {
    /// Gregorian from 15 October 1582.
    pub const ROMAN: Self = Self { first_gregorian_day: 2_299_161 - EPOCH_JULIAN_DAY };
    /// Gregorian from 14 September 1752.
    pub const BRITISH: Self = Self { first_gregorian_day: 2_361_222 - EPOCH_JULIAN_DAY };

    /// The number of a day. A month or day that is out of range carries over.
    pub fn compute_day_number(self, year: Int, month: Int, day: Int) -> Int {
        let gregorian = count_days_from_epoch(true, year, month, day);
        if gregorian >= self.first_gregorian_day {
            gregorian
        } else {
            count_days_from_epoch(false, year, month, day)
        }
    }

    pub fn compute_date(self, number: Int) -> Date {
        let gregorian = number >= self.first_gregorian_day;
        // Estimate the month from the mean month length, then correct it.
        let (days, months) = if gregorian { (146_097, 4800) } else { (1461, 48) };
        let mut month = (number * months).div_euclid(days) + 2;
        while count_days_from_epoch(gregorian, 1970, month, 1) > number {
            month -= 1;
        }
        let day = number - count_days_from_epoch(gregorian, 1970, month, 0);
        Date {
            number,
            year: 1970 + (month - 1).div_euclid(12),
            month: (month - 1).rem_euclid(12) + 1,
            day,
        }
    }

    /// The number of a day in ISO 8601's calendar, where week 1 is the one that holds 4 January.
    pub fn compute_iso_day_number(self, year: Int, week: Int, weekday: Int) -> Int {
        find_monday(self.compute_day_number(year, 1, 4)) + 7 * (week - 1) + weekday - 1
    }

    /// ISO 8601's year and week for a day.
    pub fn compute_iso_week(self, number: Int) -> (Int, Int) {
        let year = self.compute_date(find_monday(number) + 3).year;
        (year, (number - self.compute_iso_day_number(year, 1, 1)) / 7 + 1)
    }

    pub fn compute_day_of_year(self, date: Date) -> Int {
        date.number
            - count_days_from_epoch(date.number >= self.first_gregorian_day, date.year, 1, 0)
    }
}

/// Monday is 1 and Sunday 7.
pub fn compute_weekday(number: Int) -> Int {
    (number + 3).rem_euclid(7) + 1
}

pub fn find_monday(number: Int) -> Int {
    number + 1 - compute_weekday(number)
}

fn count_days_from_epoch(gregorian: bool, year: Int, month: Int, day: Int) -> Int {
    // Years that start in March have their leap day last, and months in a cycle of 153 days to five.
    let (year, month) = (year + (month - 3).div_euclid(12), (month - 3).rem_euclid(12));
    let julian = 365 * year + year.div_euclid(4) + (153 * month + 2) / 5 + day - 719_471;
    if gregorian { julian - year.div_euclid(100) + year.div_euclid(400) + 2 } else { julian }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_and_day_numbers_round_trip() {
        let calendar = Calendar::BRITISH;
        assert_eq!(calendar.compute_day_number(1970, 1, 1), 0);
        assert_eq!(
            calendar.compute_day_number(1752, 9, 2) + 1,
            calendar.compute_day_number(1752, 9, 14)
        );
        let far = [-1 << 46, 1 << 46].into_iter().flat_map(|start| start..start + 800);
        for number in (-900_000..900_000).step_by(97).chain(far) {
            let Date { year, month, day, .. } = calendar.compute_date(number);
            assert_eq!(calendar.compute_day_number(year, month, day), number);
            assert!(day >= 1 && number < calendar.compute_day_number(year, month + 1, 1));
        }
    }
}
