<beans xmlns="http://www.springframework.org/schema/beans">
  <bean id="database" class="org.postgresql.ds.PGPoolingDataSource" destroy-method="close">
    <property name="serverName" value="${db.host}"/>
    <property name="portNumber" value="0"/>
    <property name="databaseName" value="broker"/>
    <property name="sslMode" value="verify-full"/>
    <property name="user" value="east"/>
    <property name="password" value="${db.password}"/>
    <property name="maxConnections" value="12"/>
  </bean>
</beans>
