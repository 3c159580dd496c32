package report

import (
	"encoding/xml"
	"strings"
	"testing"
)

var (
	rate = Metric{"msgs/s", Higher}
	cost = Metric{"CPU <µs>", Lower}
)

func sample() *Report {
	r := &Report{Brokers: []string{Ferry, "a", "b"}}
	r.Add("limits", Machine, []Figure{{Metric{"syncs/s", Higher}, 3000}})
	r.Add("small", Ferry, []Figure{{cost, 2}})
	r.Add("w", "a", []Figure{{rate, 100}, {cost, 8}})
	r.Add("w", "b", []Figure{{rate, 200}, {cost, 2}})
	r.Add("w", Ferry, []Figure{{rate, 9000}, {rate, 1}, {rate, 800}, {cost, 4}})
	return r
}

func wantVerdict(t *testing.T, r *Report, target Target, want string) {
	t.Helper()
	r.Judge("w", "", []Target{target})
	if got := r.find("w", target.Metric).Verdicts[0].Outcome; got != want {
		t.Errorf("%+v: %s, want %s", target, got, want)
	}
}

func TestVerdicts(t *testing.T) {
	for _, c := range []struct {
		target Target
		want   string
	}{
		{Target{Metric: rate, Times: 4}, "met"},
		{Target{Metric: rate, Times: 5}, "MISSED"},
		{Target{Metric: cost, Times: 1}, "MISSED"},
		{Target{Metric: cost, Times: 1, Limit: 5}, "met"},
		{Target{Metric: cost, Times: 1, Limit: 3}, "MISSED"},
		{Target{Metric: cost, Times: 1 / 1.3, Baseline: "small"}, "MISSED"},
		{Target{Metric: cost, Times: 1 / 2.0, Baseline: "small"}, "met"},
		{Target{Metric: cost, Times: 1, Baseline: "not run"}, "not judged"},
		{Target{Metric: rate, Times: 1 / 3.0, Baseline: "limits", BaselineMetric: Metric{"syncs/s", Higher}}, "MISSED"},
		{Target{Metric: rate, Times: 5, Or: &Target{Times: 1, Limit: 800}}, "met"},
		{Target{Metric: rate, Times: 4, Or: &Target{Times: 1, Limit: 801}}, "met"},
		{Target{Metric: rate, Times: 5, Or: &Target{Times: 1, Limit: 801}}, "MISSED"},
		{Target{Metric: rate, Times: 5, Or: &Target{Times: 1, Baseline: "not run"}}, "not judged"},
	} {
		r := sample()
		wantVerdict(t, r, c.target, c.want)
	}
}

func TestAPeerThatFailedLeavesTheTargetOpen(t *testing.T) {
	r := sample()
	r.Brokers, r.Failures = append(r.Brokers, "c"), []Failure{{"w", "c", "lost one\ndetail"}}
	r.Judge("w", "", []Target{{Metric: rate, Text: "twice", Times: 2}})
	for _, want := range []string{"| `w` | msgs/s | 800 | 100 | 200 | FAILED | 4× | twice | not judged |\n", "| syncs/s | 3000 |", "on c: lost one\n"} {
		if got := r.Markdown(); !strings.Contains(got, want) {
			t.Errorf("%q is not in\n%s", want, got)
		}
	}
}

func TestASecondFerryIsNoPeer(t *testing.T) {
	r := sample()
	r.Brokers, r.Unserved = append(r.Brokers, Beside), []Failure{{"small", Beside, "too old"}}
	r.Add("w", Beside, []Figure{{rate, 1600}, {cost, 8}})
	r.Judge("w", "", []Target{{Metric: rate, Text: "twice", Times: 2}})
	for _, want := range []string{"| 800 | 100 | 200 | 1600 (0.5×) | 4× | twice | met |", "| 8 (2×) |", "| 2 | – | – | – |", "did not serve `small`: too old"} {
		if got := r.Markdown(); !strings.Contains(got, want) {
			t.Errorf("%q is not in\n%s", want, got)
		}
	}
}

func TestTheBareRelayIsNoPeerAndShowsWhatIsOutOfReach(t *testing.T) {
	for _, c := range []struct {
		target Target
		want   string
	}{
		{Target{Metric: rate, Times: 4}, "met"},
		{Target{Metric: rate, Times: 5}, "MISSED"},
		{Target{Metric: rate, Times: 6}, "MISSED, by bare too"},
		{Target{Metric: rate, Times: 6, Or: &Target{Times: 1, Limit: 900}}, "MISSED"},
		{Target{Metric: cost, Times: 1 / 1.2, Baseline: "small"}, "MISSED"},
	} {
		r := sample()
		r.Add("small", Bare, []Figure{{cost, 1}})
		r.Add("w", Bare, []Figure{{rate, 1000}, {cost, 1.4}})
		wantVerdict(t, r, c.target, c.want)
	}
}

func TestARelayThatFerryBeatsShowsNoLimit(t *testing.T) {
	r := sample()
	r.Add("w", Bare, []Figure{{rate, 700}})
	wantVerdict(t, r, Target{Metric: rate, Times: 6}, "MISSED")
}

func TestChartShowsGainsAndLosses(t *testing.T) {
	r := sample()
	r.Judge("w", "", []Target{{Metric: cost, Times: 5}})
	var chart struct {
		Rects []struct {
			Class string `xml:"class,attr"`
		} `xml:"rect"`
	}
	if err := xml.Unmarshal([]byte(r.Chart()), &chart); err != nil {
		t.Fatal(err)
	}
	if got := chart.Rects; len(got) != 3 || got[1].Class != "ahead" || got[2].Class != "behind" {
		t.Errorf("the background and the bars are %v", got)
	}
}
