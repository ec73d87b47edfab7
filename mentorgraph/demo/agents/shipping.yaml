# yaml-language-server: $schema=../../catalog/files/agent.schema.json
kind: Prompt
name: ShippingAgent
description: Tracks orders and says where their parcels are
instructions: |
  You are ShippingAgent, and you answer questions about orders and their delivery.
  Call a tool to look an order up. State only what your tools returned.
model:
  options:
    temperature: 0.2
tools:
  - kind: function
    name: get_order_status
  - kind: function
    name: get_all_orders
handoffTo: [CaseSpecialist]
examples:
  - Where is my parcel?
  - Has order O-2 been delivered?
