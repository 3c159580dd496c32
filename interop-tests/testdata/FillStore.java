import java.util.List;
import java.util.Map;
import javax.jms.*;
import javax.transaction.xa.XAResource;
import org.apache.activemq.ActiveMQConnection;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.ActiveMQXAConnectionFactory;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.XATransactionId;

/**
 * Puts into an ActiveMQ what only a JMS client can, prints "filled", and holds
 * its last transaction open until it is killed. The argument is host:port.
 */
public class FillStore {
    static final long CENTURY = 100L * 365 * 24 * 3600 * 1000;
    static String url;
    static ActiveMQConnection connection;
    static Session session;
    static MessageProducer producer;

    public static void main(String[] args) throws Exception {
        Thread.currentThread().setUncaughtExceptionHandler((thread, e) -> {
            e.printStackTrace();
            System.exit(1);
        });
        url = "tcp://" + args[0];
        connection = (ActiveMQConnection) new ActiveMQConnectionFactory(url).createConnection();
        connection.setClientID("app");
        connection.getRedeliveryPolicy().setMaximumRedeliveries(0);
        connection.start();
        session = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
        producer = session.createProducer(null);

        bodies("plain");
        connection.setUseCompression(true);
        bodies("compressed");
        connection.setUseCompression(false);
        headers();
        deletions();
        deadLetter();
        schedules();
        transactions();
        System.out.println("filled");
        Thread.sleep(Long.MAX_VALUE);
    }

    static void send(String queue, Message message) throws Exception {
        producer.send(session.createQueue(queue), message);
    }

    static void send(String queue, String text) throws Exception {
        send(queue, session.createTextMessage(text));
    }

    static void consume(String queue, int count) throws Exception {
        MessageConsumer consumer = session.createConsumer(session.createQueue(queue + "?consumer.prefetchSize=0"));
        for (int i = 0; i < count; i++) {
            consumer.receive();
        }
        consumer.close();
    }

    static void bodies(String queue) throws Exception {
        send(queue, "caf\u00e9 \0 \ud83d\udea2");

        BytesMessage bytes = session.createBytesMessage();
        bytes.writeBytes(new byte[] {0, 1, 2, (byte) 0xff});
        send(queue, bytes);

        MapMessage map = session.createMapMessage();
        map.setInt("int", -7);
        map.setString("text", "\ud83d\udea2");
        map.setBytes("bytes", new byte[] {1, 2});
        map.setObject("nested", Map.of("list", List.of(1L, true)));
        send(queue, map);

        StreamMessage stream = session.createStreamMessage();
        stream.writeShort((short) -2);
        stream.writeDouble(1.5);
        stream.writeString("x".repeat(9000));
        stream.writeObject(null);
        send(queue, stream);

        send(queue, session.createObjectMessage("object"));
        send(queue, session.createMessage());
    }

    static void headers() throws Exception {
        Message m = session.createTextMessage("headers");
        m.setJMSCorrelationID("correlation");
        m.setJMSType("order");
        m.setJMSReplyTo(session.createTopic("replies"));
        m.setStringProperty("JMSXGroupID", "group");
        m.setIntProperty("JMSXGroupSeq", 3);
        m.setBooleanProperty("bool", true);
        m.setByteProperty("byte", (byte) -1);
        m.setShortProperty("short", (short) -300);
        m.setIntProperty("int", 70000);
        m.setLongProperty("long", 1L << 40);
        m.setFloatProperty("float", 0.5f);
        m.setDoubleProperty("double", -2.25);
        m.setStringProperty("string", "\u00fc");
        m.setObjectProperty("list", List.of("a", 1));
        producer.send(session.createQueue("headers"), m, DeliveryMode.PERSISTENT, 7, CENTURY);
    }

    /** Leaves records whose undoing is in logs that the broker then deletes or compacts. */
    static void deletions() throws Exception {
        Topic prices = session.createTopic("prices.eu");
        session.createDurableSubscriber(prices, "large", "amount > 10", false).close();
        session.createDurableSubscriber(session.createTopic("prices.>"), "all", null, true).close();
        session.createDurableSubscriber(prices, "ended").close();
        for (int amount : new int[] {5, 50}) {
            Message m = session.createTextMessage("price " + amount);
            m.setIntProperty("amount", amount);
            MessageProducer other = new ActiveMQConnectionFactory(url).createConnection()
                .createSession(false, Session.AUTO_ACKNOWLEDGE).createProducer(prices);
            other.send(m);
        }
        send("deleted", "gone");
        send("half", "consumed");
        send("half", "kept");

        fillLogs();
        connection.destroyDestination(new ActiveMQQueue("deleted"));
        session.unsubscribe("ended");
        fillLogs();
        consume("half", 1);
        fillLogs();
        Thread.sleep(3000); // for the broker's clean-up
    }

    static void fillLogs() throws Exception {
        for (int i = 0; i < 10; i++) {
            send("emptied", "-".repeat(8000));
            consume("emptied", 1);
        }
    }

    static void deadLetter() throws Exception {
        producer.send(session.createQueue("poison"), session.createTextMessage("dead"), DeliveryMode.PERSISTENT, 4, CENTURY);
        Session transacted = connection.createSession(true, Session.SESSION_TRANSACTED);
        transacted.createConsumer(session.createQueue("poison")).receive();
        transacted.rollback();
        transacted.close();
    }

    static void schedules() throws Exception {
        Message delayed = session.createTextMessage("delayed");
        delayed.setLongProperty("AMQ_SCHEDULED_DELAY", CENTURY);
        send("later", delayed);

        Message repeated = session.createTextMessage("repeated");
        repeated.setLongProperty("AMQ_SCHEDULED_DELAY", 1);
        repeated.setLongProperty("AMQ_SCHEDULED_PERIOD", CENTURY);
        repeated.setIntProperty("AMQ_SCHEDULED_REPEAT", 2);
        send("later", repeated);
        consume("later", 1);

        Message yearly = session.createTextMessage("yearly");
        yearly.setStringProperty("AMQ_SCHEDULED_CRON", "0 0 1 7 *");
        send("later", yearly);
    }

    static void transactions() throws Exception {
        send("xa", "acknowledged in doubt");
        send("xa", "untouched");
        XAConnection xaConnection = new ActiveMQXAConnectionFactory(url).createXAConnection();
        xaConnection.start();
        XASession xa = xaConnection.createXASession();
        XATransactionId xid = new XATransactionId();
        xid.setFormatId(7);
        xid.setGlobalTransactionId(new byte[] {(byte) 0xab});
        xid.setBranchQualifier(new byte[] {(byte) 0xcd});
        xa.getXAResource().start(xid, XAResource.TMNOFLAGS);
        xa.createConsumer(session.createQueue("xa")).receive();
        xa.createProducer(session.createQueue("xa")).send(session.createTextMessage("sent in doubt"));
        xa.getXAResource().end(xid, XAResource.TMSUCCESS);
        xa.getXAResource().prepare(xid);

        connection.setAlwaysSyncSend(true);
        Session transacted = connection.createSession(true, Session.SESSION_TRANSACTED);
        MessageProducer inTransaction = transacted.createProducer(session.createQueue("tx"));
        inTransaction.send(session.createTextMessage("rolled back"));
        transacted.rollback();
        inTransaction.send(session.createTextMessage("committed second"));
        send("tx", "sent first");
        transacted.commit();
        inTransaction.send(session.createTextMessage("never committed"));
        send("tx", "sent last");
    }
}
