package cli

import (
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/nextid-project/nextid/internal/admin/restore"
)

// raiseFlags declares how far an old copy's sequences are moved on.
func raiseFlags(flags *pflag.FlagSet) func() (restore.Raise, error) {
	skip := flags.String("skip", "",
		"a `number` above the values that any sequence can have reserved since the copy was made; each skips as many")
	pairs := flags.StringArray("past", nil,
		"a sequence and its highest value in use, as `name=value`, in place of --skip; "+
			"needed if it is newer than the copy")
	seriesSkips := flags.StringArray("series-skip", nil,
		"a series and how many numbers each of its counts skips, as `name=number`, in place of --skip")
	return func() (restore.Raise, error) {
		count, err := strconv.ParseUint(strings.TrimSpace(*skip), 10, 64) // pflag would read 010 as octal.
		raise := restore.Raise{Skip: count, Past: map[string]int64{}, SeriesSkips: map[string]uint64{}}
		if err != nil {
			return raise, usageErrorf("say with --skip, as a whole number, how many values each sequence must skip; " +
				"only you can know how many were given since")
		}
		for _, pair := range *pairs {
			name, number := cutPair(pair)
			value, err := strconv.ParseInt(number, 10, 64)
			if name == "" || err != nil {
				return raise, usageErrorf("--past takes a name, = and a whole number, not %.80q", pair)
			}
			if earlier, isRepeat := raise.Past[name]; !isRepeat || value > earlier {
				raise.Past[name] = value
			}
		}
		for _, pair := range *seriesSkips {
			name, number := cutPair(pair)
			skip, err := strconv.ParseUint(number, 10, 64)
			if name == "" || err != nil {
				return raise, usageErrorf("--series-skip takes a name, = and a whole number, not %.80q", pair)
			}
			raise.SeriesSkips[name] = max(skip, raise.SeriesSkips[name])
		}
		return raise, nil
	}
}

// cutPair splits name=number at its last =, since a name may have one too. The name is empty if there is no =.
func cutPair(pair string) (name, number string) {
	at := strings.LastIndex(pair, "=")
	if at < 0 {
		return "", ""
	}
	return pair[:at], strings.TrimSpace(pair[at+1:])
}
