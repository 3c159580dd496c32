package activemq

import (
	"slices"
	"strings"
	"testing"
)

func TestReplay(t *testing.T) {
	const topic = "topic://t"
	type logs = map[int][][]byte
	redelivered := numbered("q", 1)
	redelivered.content = sized([]byte("1 again"))
	for name, c := range map[string]struct {
		logs logs
		// want is the bodies in each queue or subscription, joined by commas.
		want map[string]string
	}{
		"acknowledgements out of order, across logs": {
			logs{2: {add("q", 1), add("q", 2), add("q", 3)}, 10: {remove("q", 2), add("q", 4), remove("q", 9)}},
			map[string]string{"q": "1,3,4"},
		},
		"an id that is stored already is dropped": {
			logs{1: {add("q", 1), add("q", 2), add("q", 1), add("other", 1)}},
			map[string]string{"q": "1,2", "other": "1"},
		},
		"transactions apply when they commit": {
			logs{1: {
				add("q", 1), add("q", 2, tx(1)), add("q", 3, tx(2)), remove("q", 1, tx(2)), add("q", 4), remove("q", 4, tx(3)),
				record(commandRollback, tx(2)), record(commandPrepare, tx(1)), record(commandCommit, tx(1)),
			}},
			map[string]string{"q": "1,4,2"},
		},
		"an update keeps its place": {
			logs{1: {add("q", 1), add("q", 2), record(commandUpdate, bytesField(1, addFields(redelivered)))}},
			map[string]string{"q": "1 again,2"},
		},
		"a deleted queue starts afresh": {
			logs{1: {add("q", 1), add("gone", 2), record(commandRemoveDestination, destinationField(1, "q")),
				record(commandRemoveDestination, destinationField(1, "gone")), add("q", 3)}},
			map[string]string{"q": "3"},
		},
		"copied acknowledgements do not remove a message that came back": {
			logs{1: {add("q", 1), add("q", 2)}, 3: {add("q", 1)}, 4: {record(commandRewrittenLog, numberField(1, 2)), remove("q", 1)}},
			map[string]string{"q": "2,1"},
		},
		"copies are ignored while their original exists": {
			logs{1: {add("q", 1), remove("q", 1), add("q", 1)}, 2: {record(commandRewrittenLog, numberField(1, 1)), remove("q", 1)}},
			map[string]string{"q": "1"},
		},
		"each subscription has its own backlog": {
			logs{1: {
				add(topic, 1), subscribe("t", "a", "t", ""), add(topic, 2), subscribe("t", "b", "t", ""), add(topic, 3), add(topic, 4),
				remove(topic, 3, by("a")), remove(topic, 3, by("a")), subscribe("t", "a", "t", ""), subscribe("t", "late", "t", "", numberField(3, 1)),
				remove(topic, 4, by("b")),
			}},
			map[string]string{"a": "2,4", "b": "3", "late": "2,3,4"},
		},
		"subscribing again after an unsubscription starts afresh": {
			logs{1: {
				subscribe("t", "a", "t", ""), add(topic, 1), record(commandSubscription, destinationField(1, topic), bytesField(2, "app:a")),
				subscribe("t", "a", "t", ""), add(topic, 2),
			}},
			map[string]string{"a": "2"},
		},
		"a subscription to a list of topics is one": {
			logs{1: {
				subscribe("t", "a", "topic://t,topic://u", ""), subscribe("u", "a", "topic://t,topic://u", ""),
				add("topic://u", 1), add(topic, 2), add("topic://u", 3),
			}},
			map[string]string{"a": "1,2,3"},
		},
		"a STOMP client's selector applies": {
			logs{1: {subscribe("t", "a", "t", "convert_string_expressions:JMSMessageID = 'ID:test:1:1:2'"), add(topic, 1), add(topic, 2)}},
			map[string]string{"a": "2"},
		},
		"jobs are removed by id and by time": {
			logs{1: {
				addJob("a", numbered("q", 1), 10), addJob("b", numbered("q", 2), 20), addJob("c", numbered("q", 3), 30), addJob("d", numbered("q", 4), 20),
				record(commandRescheduleJob, bytesField(2, "d"), numberField(4, 40)),
				record(commandRemoveJob, bytesField(2, "a")), record(commandRemoveJobs, numberField(2, 15), numberField(3, 25)),
			}},
			map[string]string{"(delayed)": "3,4"},
		},
		"a job that was delivered just before a crash is not delivered again": {
			logs{1: {addJob("a", numbered("q", 1), 10), add("q", 1)}},
			map[string]string{"q": "1"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir, store := t.TempDir(), newStore(t)
			for number, records := range c.logs {
				writeLog(t, dir, number, records...)
			}
			mustImport(t, Options{Dir: dir}, store)
			all := contentsOf(t, store)
			for queue, bodies := range c.want {
				wantBodies(t, all, queue, strings.Split(bodies, ",")...)
			}
			if len(all) != len(c.want) {
				t.Errorf("there are %d queues, want %d", len(all), len(c.want))
			}
		})
	}
}

func TestTheIndexMakesUpForRecordsThatAreGone(t *testing.T) {
	records := [][]byte{add("q", 1), add("q", 2, tx(1)), add("q", 3, tx(1)), add("q", 4, tx(2)), add("q", 5), add("q", 6), add("topic://t", 7), add("q", 8)}
	s := newState()
	s.useIndex(index{checkpoint: 7, live: []position{1, 2, 3, 6, 7}, met: make([]bool, 5)})
	for i, record := range records {
		must(t, s.apply(record, position(i+1), position(i+1)))
	}
	var report Report
	s.finish(&report)
	var pending []position
	for at := range s.pending() {
		pending = append(pending, at)
	}
	if want := []position{1, 2, 3, 6, 8}; !slices.Equal(pending, want) {
		t.Errorf("pending are %v, want %v", pending, want)
	}
	wantLeft(t, &report, "1 topic://t: awaited by a subscription whose record is in no log")
}
