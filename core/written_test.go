package core

import "testing"

func TestAShortWriteConsumesOnlyTheDeliveriesThatItHeldWhole(t *testing.T) {
	for written, left := range map[int][2]string{
		9: {"a' b' d'", "c'"}, 10: {"b' d'", "c'"}, 29: {"d'", "c'"}, 30: {"d'", ""}, 40: {"", ""},
	} {
		bubble(t, func(r *rig) {
			p := r.connect()
			p.send("one", "a b d")
			p.send("two", "c")
			one, two := p.subscribe("one", Subscription{AutoAck: true}), p.subscribe("two", Subscription{AutoAck: true})
			one.expect("a b d")
			two.expect("c")
			var batch WriteBatch
			batch.Add(one.Consumer, 1, 10)
			batch.Add(one.Consumer, 2, 20)
			batch.Add(two.Consumer, 1, 30)
			batch.Add(one.Consumer, 3, 40)
			if batch.Written(written); !batch.IsEmpty() {
				r.Error("the batch keeps deliveries for the next write")
			}
			r.must(p.Close())
			r.restart()
			r.listen("one").expect(left[0])
			r.listen("two").expect(left[1])
		})
	}
}
