package core

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/ferrymq/ferry/core/internal/dispatch"
	"github.com/ferrymq/ferry/core/message"
)

func TestASubscriberThatAnIndexFindsTwiceGetsOneCopy(t *testing.T) {
	bubble(t, func(r *rig) {
		either := r.listenWith("/topic/t", Subscription{Selector: "city IN ('Oslo', 'Oslo') OR n = 1 OR n = '1'"})
		both := r.listenWith("/topic/t", Subscription{Selector: "city = 'Oslo' AND n = 2"})
		p := r.connect()
		p.send("/topic/t", "a", with("city", "Oslo"), with("n", "1"))
		p.send("/topic/t", "b", with("city", "Oslo"), with("n", "2.0"))
		p.send("/topic/t", "c", with("city", "Rome"), with("n", "2"))
		either.expect("a b")
		both.expect("b")
	})
}

func TestIndexedConsumersOfAQueueWakeForWhatIsNewOrComesBack(t *testing.T) {
	bubble(t, func(r *rig) {
		const count = 70 // more than one word of bits
		p := r.connect()
		var all []*taker
		for n := range count {
			all = append(all, r.listenWith("q", Subscription{Selector: "n = " + strconv.Itoa(n), Prefetch: 1}))
		}
		p.send("q", "unwanted")
		all[0].leave() // The last takes its place.
		for n := 1; n < count; n++ {
			p.send("q", "a b", with("n", strconv.Itoa(n)))
			all[n].expect("a")
		}
		heir := r.listenWith("q", Subscription{Selector: "n IN ('1', 'none')"})
		heir.expect("b")
		all[1].leave()
		heir.expect("a'")
		for _, c := range all[2:] {
			c.answer(Accept, "a")
			c.expect("b")
		}
	})
}

func TestAnIndexedConsumerThatFallsFarBehindMissesNothing(t *testing.T) {
	bubble(t, func(r *rig) {
		c := r.listenWith("q", Subscription{Selector: "city = 'Oslo'", Credit: true})
		p := r.connect()
		for n := 0; n < 600; n += 100 {
			p.send("q", numbers(n, n+100), with("city", "Oslo"))
			p.send("q", "other", with("city", "Rome"))
		}
		c.Grant(1000)
		c.expect(numbers(0, 600))
	})
}

// A topic with many subscribers changes its index, where one with few builds it anew.
func TestEachOfACrowdThatComesAndGoesGetsItsOwnMessages(t *testing.T) {
	bubble(t, func(r *rig) {
		type subscriber struct {
			*taker
			key  string // empty for every message
			want []string
		}
		var crowd []*subscriber
		var durable int
		random, p := rand.New(rand.NewPCG(1, 2)), r.connect()
		leave := func(i int) {
			crowd[i].expect(strings.Join(crowd[i].want, " "))
			if crowd[i].leave(); crowd[i].spec.Durable {
				r.must(p.Unsubscribe(crowd[i].spec.Name, false))
				durable--
			}
			crowd = slices.Delete(crowd, i, i+1)
		}
		for step := range 900 {
			key, body := strconv.Itoa(random.IntN(200)), strconv.Itoa(step)
			if step > 200 && random.IntN(2) == 0 {
				leave(random.IntN(len(crowd)))
			} else if from := oneOf(random, "/topic/t", "/topic/*", "/topic/t,/topic/>"); step%40 == 0 {
				crowd = append(crowd, &subscriber{taker: p.subscribe(from, Subscription{})})
			} else {
				spec := Subscription{Selector: "n = " + key, Name: body, Durable: step%7 == 0}
				if crowd = append(crowd, &subscriber{taker: p.subscribe(from, spec), key: key}); spec.Durable {
					durable++
				}
			}
			if step == 450 { // So many pass with no change that the index is merged.
				body = numbers(1000, 1900)
			}
			p.send("/topic/t", body, with("n", key), transient)
			for _, s := range crowd {
				if s.key == "" || s.key == key {
					s.want = append(s.want, body)
				}
			}
			to := r.registry.Router.To(list("/topic/t")...)
			r.wantEqual("places", to.Places(), len(crowd))
			r.wantEqual("places to reserve for", to.Need(new(message.Envelope), build("m"), nil).Subscriptions, durable)
		}
		r.wantEqual("sent to subscriptions that had ended", r.shared.Retired.Counters().Ended[dispatch.DroppedDeleted], int64(0))
		for len(crowd) > 0 {
			leave(0)
		}
	})
}

func TestOneMoreSubscriberCostsLittleAmongMany(t *testing.T) {
	bubble(t, func(r *rig) {
		const count = 900
		p, n := r.connect(), 0
		join := func() *taker {
			n++
			return p.subscribe("/topic/t", Subscription{Selector: "n = " + strconv.Itoa(n)})
		}
		for range count {
			join()
		}
		allocations := testing.AllocsPerRun(50, func() {
			c := join()
			p.send("/topic/t", "a", transient)
			c.leave()
			p.send("/topic/t", "b", transient)
		})
		if allocations > count {
			r.Errorf("one that comes and goes among %d makes %v allocations", count, allocations)
		}
	})
}
