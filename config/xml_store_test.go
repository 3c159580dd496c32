package config

import (
	"path/filepath"
	"testing"
)

func TestStoresAndTheirFolders(t *testing.T) {
	data := t.TempDir()
	for _, c := range []struct{ xml, kind, folder string }{
		{broker(`dataDirectory="${unset}"`, ""), LevelDB, "leveldb"},
		{`<broker persistent="false"/>`, Memory, ""},
		{adapter(`<memoryPersistenceAdapter/>`), Memory, ""},
		{adapter(`<kahaDB directory="${activemq.data}/kahadb"/>`), KahaDB, "kahadb"},
		{adapter(`<levelDB directory="${activemq.data}/mine"/>`), LevelDB, "mine"},
		{adapter(`<amqPersistenceAdapter directory="${unset:relative/amq}"/>`), AMQ, "relative/amq"},
		{adapter(`<jdbcPersistenceAdapter/>`), JDBC, "jdbc"},
		{broker("", `<persistenceFactory><journalPersistenceAdapterFactory dataDirectory="j"/></persistenceFactory>`), JDBCJournal, "j/jdbc-journal"},
	} {
		want := Path(filepath.Join(data, c.folder))
		if c.folder == "" {
			want = ""
		}
		if s := valid(t, loadXML(t, c.xml, "FERRY_DATA="+data)).Store; s.Kind != c.kind || s.Directory != want {
			t.Errorf("%s gives %s in %s", c.xml, s.Kind, s.Directory)
		}
	}
}

func TestTheCheckForCorruptJournalFilesIsTheCheckOnStartup(t *testing.T) {
	for store, want := range map[string]bool{
		`<kahaDB checkForCorruptJournalFiles="true"/>`:  true,
		`<kahaDB checkForCorruptJournalFiles="false"/>`: false,
		`<kahaDB checksumJournalFiles="true"/>`:         false,
	} {
		cfg := valid(t, loadXML(t, adapter(store)))
		if cfg.Store.CheckOnStartup != want {
			t.Errorf("with %s, store.checkOnStartup is %t", store, !want)
		}
	}
}

func TestDataSources(t *testing.T) {
	for bean, want := range map[string]string{
		`class="a.BasicDataSource"><property name="url" value="jdbc:mysql://h/db?x=1"/><property name="username" value="u"/>
			<property name="connectionProperties" value="useSSL=true;y=2"/>`: "jdbc:mysql://h/db?x=1&useSSL=true&y=2 u",
		`class="com.mysql.cj.jdbc.MysqlDataSource" xmlns:p="http://www.springframework.org/schema/p" p:serverName="h" p:databaseName="db" p:user="u">`: "jdbc:mysql://h:3306/db u",
		`class="a.HikariDataSource"><constructor-arg><bean class="a.HikariConfig"><property name="dataSourceClassName" value="org.postgresql.DS"/>
			<property name="dataSourceProperties"><props><prop key="serverName">h</prop><prop key="user">u</prop></props></property>
			</bean></constructor-arg>`: "jdbc:postgresql://h:5432/ u",
		`class="org.mariadb.jdbc.MariaDbDataSource"><property name="serverName" value="h"/><property name="useSsl" value="true"/>
			<property name="serverSslCert" value="/ca.pem"/><property name="idleTimeout" value="1"/>`: "jdbc:mariadb://h:3306/?useSsl=true&serverSslCert=%2Fca.pem ",
		`class="a.ComboPooledDataSource"><property name="jdbcUrl" value="jdbc:postgresql://h/db"/>
			<property name="properties"><props><prop key="sslmode">verify-full</prop><prop key="user">u</prop></props></property>`: "jdbc:postgresql://h/db?sslmode=verify-full u",
		`class="org.apache.derby.jdbc.EmbeddedDataSource"><property name="databaseName" value="derbydb"/>`: " ",
	} {
		s := valid(t, loadXML(t, dataSource(bean))).Store
		if got := string(s.DSN) + " " + s.User; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestADSNStandsInForADataSourceThatCannotBeFilledIn(t *testing.T) {
	xml := dataSource(`><property name="url" value="${unset}"/>`)
	if s := valid(t, loadXML(t, xml, "FERRY_DSN=postgres://h/db")).Store; s.Kind != JDBC || s.DSN != "postgres://h/db" {
		t.Errorf("got %s on %s", s.Kind, string(s.DSN))
	}
}

func TestDriverPropertiesThatCannotBeReadStopTheLoad(t *testing.T) {
	cfg := loadXML(t, dataSource(`><property name="url" value="jdbc:mysql://h/db"/>
		<property name="properties"><bean class="a.PropertiesFactoryBean"/></property>`))
	wantNotes(t, cfg, Error, "ferry cannot compute one from a bean")
}
