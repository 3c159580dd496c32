package admin

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ferrymq/ferry/core"
	"github.com/ferrymq/ferry/core/message"
)

// prepareBranch leaves the branch 1:6a6f62:01, which has consumed a message of jobs and sent it to results.
func (r rig) prepareBranch() {
	r.t.Helper()
	must := func(err error) {
		r.t.Helper()
		if err != nil {
			r.t.Fatal(err)
		}
	}
	r.fill("jobs", 1)
	xid := core.XID{Format: 1, Global: "job", Branch: "\x01"}
	session, err := r.broker.Connect(core.ClientInfo{ClientID: "billing"}, sendOnlyClient{})
	must(err)
	consumer, subscribeErr := session.Subscribe(core.Subscription{Destinations: []message.Destination{{Name: "jobs"}}})
	producer, producerErr := session.Producer(message.Destination{Name: "results"})
	tx, err := session.XA.Begin(xid)
	must(errors.Join(subscribeErr, producerErr, err))
	synctest.Wait()
	got, _ := consumer.Take(nil, 1<<20)
	must(consumer.Settle(core.Settlement{Tag: got[0].Tag, Tx: tx}))
	must(producer.Send(append(message.Message(nil), got[0].Message...), tx))
	_, err = session.XA.Prepare(xid)
	must(errors.Join(err, session.Close()))
}

func TestAnOperatorFindsAPreparedTransactionAndDecidesIt(t *testing.T) {
	for verb, queue := range map[string]string{"commit": "results", "rollback": "jobs"} {
		synctest.Test(t, func(t *testing.T) {
			const path = "transactions/1:6a6f62:01"
			r := newRig(t, Options{})
			r.prepareBranch()
			r.want("GET transactions?search=JOB", "", 200, `"sends":1,"to":["queue://results"],"acknowledged":1,"from":["queue://jobs"]`)
			r.want("GET transactions?search=other", "", 200, `"items":[]`)
			r.want("GET destinations/jobs/explain", "", 200, `"healthy":true`)
			time.Sleep(time.Minute)
			r.want("GET destinations/jobs/explain", "", 200, `"findings":[{"cause":"in-doubt"`)
			r.want("GET destinations/jobs/explain", "", 200, "Transaction 1:6a6f62:01, prepared 1m0s ago, has acknowledged 1 message")
			r.want("GET explain", "", 200, "Messages of queue://results wait for an XA transaction")
			r.want("GET /metrics", "", 200, "\nferry_oldest_prepared_transaction_age_seconds 60\n")

			r.want("POST transactions/job/"+verb, "", 400, "is not an XID")
			r.want("POST transactions/1:6a6f62:02/"+verb, "", 404, "is not known")
			r.want("DELETE "+path, "", 400, "no outcome to forget")
			r.want("POST "+path+"/"+verb, "", 204, "")
			r.want("GET destinations/"+queue, "", 200, `"inFlight":0`)
			r.want("GET destinations/"+queue, "", 200, `"depth":1`)
			r.want("GET status", "", 200, `"transactions":{"prepared":0,"decidedByHand":1}`)
			r.want("DELETE "+path, "", 204, "")
			r.want("GET transactions", "", 200, `"items":[]`)
		})
	}
}
